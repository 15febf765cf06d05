"""The analysis of one event with FLEX: settings, priors, the problem to solve, and the result files."""
