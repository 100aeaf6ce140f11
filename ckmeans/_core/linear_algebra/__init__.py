"""Linear algebra with a fixed order of operations, which BLAS lacks. It is compiled once. Internal."""
