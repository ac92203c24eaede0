"""Pure functions from arrays to a named result."""
