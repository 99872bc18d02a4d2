"""Outputs that take one array for each window."""
