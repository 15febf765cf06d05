"""The physics: parameters and their conversions, detectors, noise curves, whitening and waveforms."""
