"""Simulating an event camera from frames."""
