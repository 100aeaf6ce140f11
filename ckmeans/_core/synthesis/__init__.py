"""Groups near rows, and draws synthetic rows with the moments of each group. Compiled once."""
