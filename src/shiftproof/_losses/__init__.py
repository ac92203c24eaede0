"""Per-row training losses of a linear model and their derivatives."""
