"""What may change: sets of distributions, and the worst case over each."""
