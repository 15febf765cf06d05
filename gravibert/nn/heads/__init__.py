"""Heads, which turn the backbone's tokens into what a task predicts."""
