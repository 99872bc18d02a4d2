"""`pseudolabel`: labels from an ensemble of detectors."""
