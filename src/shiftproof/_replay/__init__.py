"""A model's life, replayed on its history under several policies of upkeep."""
