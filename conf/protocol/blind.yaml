# Random masses, spins, time and phase, in a window full of noise: nothing gives the answer away.
name: blind
sampling: prior
