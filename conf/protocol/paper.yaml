# Our reading of the paper: a grid of waveforms that start at 20 Hz, padded with zeros.
# Their length gives much away, so use this only to compare with the paper.
name: paper
sampling: grid
