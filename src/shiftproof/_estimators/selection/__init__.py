"""The choice among candidate models, and the honest audit of that choice."""
