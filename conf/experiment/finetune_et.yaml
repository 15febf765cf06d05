# @package _global_
# Regression from the matching pretrain_et run (Table 2b).
defaults:
  - scratch_et
  - _self_

pretrained: auto
