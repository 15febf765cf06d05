# Table 10 of the paper.
name: paper
inception:
  whiten_below: null
  stem_channels: 64
  stem_kernel: 7
  stem_stride: 1
  branch_channels: [32, 48, 64]
  modules_per_block: 3
  bottleneck: 32
  kernels: [10, 20, 40]
width: 256
layers: 4
heads: 4
feedforward: 512
dropout: 0.1
head_widths: [256, 64]
