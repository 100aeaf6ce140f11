"""Code shared by the tests. Import nothing here: known_answers.py must run with only NumPy and ckmeans installed."""
