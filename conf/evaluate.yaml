# What is null is taken from the checkpoint.
defaults:
  - evaluate_schema
  - command
  - _self_
  - optional detector: null
  - optional approximant: null
  - protocol: null
  - trainer: auto
  - logger: wandb

detector: ${hydra:runtime.choices.detector}
approximant: ${hydra:runtime.choices.approximant}

hydra:
  help:
    template: |
      Score a checkpoint. What you do not set is as in its training.

        python -m gravibert.evaluate checkpoint=runs/RUN
        python -m gravibert.evaluate checkpoint=runs/RUN detector=lv approximant=imrphenomd snr=20 floor=true

      == Settings (key=value, section.key=value) ==

      $CONFIG
