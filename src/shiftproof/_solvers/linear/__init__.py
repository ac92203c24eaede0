"""Linear models under a reweighting shift."""
