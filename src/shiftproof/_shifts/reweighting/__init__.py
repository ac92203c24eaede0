"""Shifts that change only the mix of groups or rows."""
