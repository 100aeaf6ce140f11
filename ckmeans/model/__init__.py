"""Internal: the result of a fit, its centers in the user's representation, and the statistics derived from it."""
