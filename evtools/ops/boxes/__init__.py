"""Boxes in, boxes out: overlap, suppression, fusion, tracks and counts of events."""
