"""From frames to the matrices that models take."""
