defaults:
  - tables_schema
  - command
  - _self_
  - logger: wandb

hydra:
  help:
    template: |
      Make one table of any folder of runs: the settings that differ, and each test score over the seeds.

        python -m gravibert.tables results=runs

      The results that `make reproduce-tables` saved give the paper's tables and figures instead.

        python -m gravibert.tables results=runs/results/compact

      == Settings (key=value) ==

      $CONFIG
