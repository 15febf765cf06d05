# @package _global_
# Pretrained on SEOBNRv4, fine-tuned on IMRPhenomD (Table 7). With pretrained=null, its baseline.
defaults:
  - finetune_et
  - override /approximant: imrphenomd
  - _self_

size: 5k
source:
  approximant: SEOBNRv4
