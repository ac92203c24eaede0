"""A fitted model: its members, corrections, decision, intervals and card."""
