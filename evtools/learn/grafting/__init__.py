"""Network grafting, after Hu, Delbruck and Liu (2020)."""
