"""Noise curves, waveforms, whitening and likelihoods."""
