"""Prophesee RAW and DAT files."""
