# @package _global_
# Pretraining with the clean signal as target, in place of the paper's masked latents. It needs simulations.
# Fine-tune it with +experiment=finetune_et pretrained=RUN.
defaults:
  - pretrain_et
  - _self_

task: denoise
noise: fresh
optim:
  lr: 5.0e-4
