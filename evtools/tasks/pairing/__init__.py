"""Pairing frames with what another sensor saw at the same time, for networks to learn from."""
