defaults:
  - tables_schema
  - command
  - _self_
  - logger: wandb

hydra:
  help:
    template: |
      Build the paper's tables and figures from the results that `make reproduce-tables` saved.

        python -m gravibert.tables results=runs/results/compact

      == Settings (key=value) ==

      $CONFIG
