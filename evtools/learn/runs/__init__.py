"""The folder of a trained network."""
