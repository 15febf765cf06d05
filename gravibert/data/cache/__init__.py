"""The simulated waveforms behind `data.signals`: which binaries there are, and their store on disk."""
