"""The prior of an event: the default one, and users' prior files."""
