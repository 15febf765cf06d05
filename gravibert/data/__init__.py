"""Simulated data sets and real strain."""
