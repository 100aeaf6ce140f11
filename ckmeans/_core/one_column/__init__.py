"""Internal: the loops of the optimal clustering of one column. They use no vector primitive, and are compiled once."""
