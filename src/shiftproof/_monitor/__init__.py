"""A model in use: backtests, monitoring, and how far the data has moved."""
