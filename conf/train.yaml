# Settings not given here have the defaults in gravibert/settings/.
defaults:
  - train_schema
  - command
  - _self_
  - optional detector: et
  - optional approximant: seobnrv4
  - protocol: blind
  - model: compact
  - trainer: auto
  - logger: wandb

# A choice that has no file in its group stands for itself: any curve, any approximant.
detector: ${hydra:runtime.choices.detector}
approximant: ${hydra:runtime.choices.approximant}

hydra:
  help:
    template: |
      Train GraviBERT, or only simulate its waveforms, with the same settings.

        python -m gravibert.train +experiment=quickstart
        python -m gravibert.train +experiment=fast budget_minutes=15 snr=30 floor=true
        python -m gravibert.train -m +experiment=fast detector=et,lv snr=10,30
        python -m gravibert.train +experiment=posterior_lvk
        python -m gravibert.simulate +experiment=pretrain_et

      detector also takes a noise-curve file, and approximant any name in LAL.

      == Choices (group=choice, +experiment=choice) ==

      $APP_CONFIG_GROUPS
      == Settings (key=value, section.key=value) ==

      $CONFIG
