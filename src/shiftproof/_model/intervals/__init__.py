"""Prediction intervals and sets that keep their coverage under a shift."""
