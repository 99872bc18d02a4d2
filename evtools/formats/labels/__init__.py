"""Labels from files, and finding those of a recording."""
