"""Loops over Python objects, which are compiled once."""
