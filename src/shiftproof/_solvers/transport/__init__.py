"""Linear models under a shift that moves the features."""
