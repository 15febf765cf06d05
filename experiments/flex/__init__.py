"""Benchmarks and validation of FLEX."""
