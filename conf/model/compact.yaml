# The paper's family, sized for a CPU: whitened input at 512 Hz, a strided stem, and 32 tokens.
name: compact
inception:
  whiten_below: 256
  stem_channels: 32
  stem_kernel: 63
  stem_stride: 4
  branch_channels: [16, 16]
  modules_per_block: 1
  bottleneck: 16
  kernels: [3, 7, 15]
width: 64
layers: 2
heads: 2
feedforward: 128
norm_first: true
dropout: 0.05
head_widths: [128, 64]
