"""Internal: the base classes of the estimators."""
