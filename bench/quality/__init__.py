"""Suites that measure clustering quality: the loss, or the agreement with known classes."""
