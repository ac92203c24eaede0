"""What each command does: a table goes in, and a result comes out."""
