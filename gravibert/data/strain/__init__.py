"""Real strain: its files, its quality masks and any filter that it has been through."""
