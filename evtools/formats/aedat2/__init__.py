"""AEDAT 2.0 and 1.0, as jAER and v2e write them."""
