"""Internal: sparse rows and sparse centers."""
