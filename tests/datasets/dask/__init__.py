"""A package, so that the package-scoped `cluster` fixture shuts down after the last test in this directory."""
