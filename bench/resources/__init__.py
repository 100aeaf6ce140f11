"""Suites that measure memory, I/O, latency, fixed overheads and scaling."""
