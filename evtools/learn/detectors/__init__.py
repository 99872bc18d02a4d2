"""Frame detectors from several libraries, behind `evtools.core.detector.Detector`."""
