"""Scripts that measure gravibert, and what they measured."""
