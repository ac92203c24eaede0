"""Shifts that keep either the features or the labels given the features as they are."""
