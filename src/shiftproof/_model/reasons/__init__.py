"""Each column's contribution to each prediction."""
