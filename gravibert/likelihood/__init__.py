"""The likelihood of an event, and its integrals over distance, arrival time, sky and polarisation."""
