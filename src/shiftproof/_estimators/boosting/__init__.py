"""LightGBM trees, boosted against an adversary."""
