"""iniVation AEDAT 4 files."""
