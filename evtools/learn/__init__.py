"""Detectors and networks: the only place for torch and ultralytics."""
