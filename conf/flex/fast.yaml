# The default: the values in gravibert/flex/settings.py.
{}
