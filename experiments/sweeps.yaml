# The sweeps behind the paper's tables. Each is one Hydra multirun over its sizes, SNR 10 and 30, and the seeds.
# `start` names the sweep whose large run, of the same SNR and seed, is fine-tuned or (with no overrides for
# training) only evaluated.
sweeps:
  pretrain: {train: [+experiment=pretrain_et], sizes: [large]}
  scratch: {train: [+experiment=scratch_et], sizes: [small, intermediate, large]}
  finetune: {train: [+experiment=finetune_et], sizes: [small, intermediate, large], start: pretrain}
  lv_scratch: {train: [+experiment=transfer_lv], sizes: [5k, 10k]}
  lv_finetune: {train: [+experiment=transfer_lv], sizes: [5k, 10k], start: pretrain}
  lv_supervised: {train: [+experiment=transfer_lv], sizes: [5k, 10k], start: finetune}
  lv_zero_shot: {evaluate: [detector=lv], start: finetune}
  imrphenomd_scratch: {train: [+experiment=transfer_imrphenomd], sizes: [5k, 10k]}
  imrphenomd_finetune: {train: [+experiment=transfer_imrphenomd], sizes: [5k, 10k], start: pretrain}
  imrphenomd_supervised: {train: [+experiment=transfer_imrphenomd], sizes: [5k, 10k], start: finetune}
  imrphenomd_zero_shot: {evaluate: [approximant=imrphenomd], start: finetune}
  blind: {train: [+experiment=scratch_et, protocol=blind], sizes: [large]}

# `train` goes to every training job, `pretrain` to pretraining on top, and `score` to every job.
scales:
  paper:
    note: the network and schedules of Table 10
    sizes: {small: 20k, intermediate: 50k, large: all, 5k: 5k, 10k: 10k}
  compact:
    note: the compact network, 8 epochs and 4 of pretraining, 20 MC passes, 2,000 validation and test signals
    sizes: {small: 20k, intermediate: 50k, large: all, 5k: 5k, 10k: 10k}
    train: [model=compact, val_size=2k, optim.lr=3e-3, optim.batch_size=128, optim.epochs=8, optim.validations=16]
    pretrain: [optim.lr=1e-3, optim.epochs=4]
    score: [test_size=2k, mc_passes=20]
  smoke:
    note: 60 waveforms and a few steps, which only show that everything runs
    sizes: {small: 12, intermediate: 24, large: all, 5k: 8, 10k: 8}  # one run serves both transfer sizes
    train:
      [model=compact, optim.batch_size=8, optim.epochs=2,
       protocol.count=60, protocol.mass_min=30, protocol.mass_step=30, protocol.spin_steps=2]
    score: [mc_passes=3]
