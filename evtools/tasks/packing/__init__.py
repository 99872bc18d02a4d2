"""What `pack` does to devices on their way into the file."""
