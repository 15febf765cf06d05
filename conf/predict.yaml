defaults:
  - predict_schema
  - command
  - _self_
  - injection: null

hydra:
  help:
    template: |
      A first posterior of a black-hole merger, from the network that comes with gravibert.

        python -m gravibert.predict event=GW150914
        python -m gravibert.predict 'strain=[H1.hdf5,L1.hdf5]' gps=1126259462.4
        python -m gravibert.predict -m event=GW150914,GW170104,GW170814

      It leaves summary.json, posterior.csv, result.hdf5 and report.html in run_dir. Where the data fail a
      check (docs/checks.md), it gives the cause and no samples. gravibert.infer gives the verified posterior.

      $CONFIG
