"""Internal: learns from a stream of batches, through a summary of bounded size. docs/design.md has the method."""
