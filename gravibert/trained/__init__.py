"""Trained networks in use: their checkpoints, their answers and the input that they refuse."""
