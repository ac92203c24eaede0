"""Decisions under a shift: the user's own convex problems, and certificates."""
