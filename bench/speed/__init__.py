"""Suites that time a public call, most of them against baseline libraries."""
