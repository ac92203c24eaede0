"""Shifts that compare distributions through a kernel."""
