"""File formats: a module for each, and a registry."""
