"""`simulate`: frames become a packed recording with events."""
