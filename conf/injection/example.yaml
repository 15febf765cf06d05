# @package _global_
# A merger like GW150914, further away: the defaults of Injection in gravibert/events/settings.py.
# Change any part of it, as in injection.chirp_mass=50 injection.snr=30.
injection:
  noise: true
