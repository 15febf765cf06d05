"""Front ends, which turn strain into tokens."""
