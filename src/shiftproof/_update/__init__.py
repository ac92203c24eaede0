"""Correcting a fitted model with a few recent labelled rows."""
