"""Linear models that minimise the worst case exactly."""
