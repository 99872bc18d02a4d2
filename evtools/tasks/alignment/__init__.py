"""`align`."""
