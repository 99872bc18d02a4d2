"""`eval`: scoring predicted boxes against true ones."""
