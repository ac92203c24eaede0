"""Users' own learners, trained against the adversary."""
