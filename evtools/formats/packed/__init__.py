"""The packed HDF5 recording."""
