# @package _global_
# Pretrained in ET noise, fine-tuned in LV noise (Table 4). With pretrained=null, its baseline.
defaults:
  - finetune_et
  - override /detector: lv
  - _self_

size: 5k
source:
  detector: ET_B
