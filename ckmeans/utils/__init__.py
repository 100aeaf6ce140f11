"""Internal: parameter validation, exact sums, random numbers, thread counts and progress reporting."""
