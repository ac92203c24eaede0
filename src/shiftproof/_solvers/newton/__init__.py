"""Damped Newton descent, which the other solvers share."""
