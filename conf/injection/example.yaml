# @package _global_
# A merger like GW150914, further away. Change any part of it, as in injection.chirp_mass=50 injection.snr=30.
gps: 1126259462.4
injection:
  chirp_mass: 31.0
  mass_ratio: 0.85
  chi_1: 0.1
  chi_2: -0.2
  luminosity_distance: 1500.0
  ra: 1.95
  dec: -1.27
  theta_jn: 2.6
  psi: 0.8
  phase: 1.3
  snr: null
  noise: true
