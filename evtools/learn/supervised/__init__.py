"""Training a whole detector on labels."""
