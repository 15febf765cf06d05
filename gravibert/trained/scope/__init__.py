"""What a regression model was trained on, and the checks that tell whether strain lies within it."""
