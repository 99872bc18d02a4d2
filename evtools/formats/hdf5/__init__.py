"""HDF5 files: what their readers and writers share, and other projects' dialects."""
