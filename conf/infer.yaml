defaults:
  - infer_schema
  - command
  - _self_
  - optional approximant: imrphenomd
  - flex: fast
  - injection: null

approximant: ${hydra:runtime.choices.approximant}  # any name, with or without a file

hydra:
  help:
    template: |
      The posterior of a black-hole merger, by FLEX, verified against the true likelihood.

        python -m gravibert.infer event=GW150914
        python -m gravibert.infer 'strain=[H1.hdf5,L1.hdf5]' gps=1126259462.4
        python -m gravibert.infer 'strain=[H1.gwf,L1.gwf]' gps=1126259462.4 'psd=[H1.txt,L1.txt]' prior=my.prior
        python -m gravibert.infer injection=example injection.snr=30 'detectors=[H1,L1,V1]'

      It leaves summary.json, posterior.csv, result.hdf5, surrogate.npz and report.html in run_dir.
      Where the data fail a check, it gives the cause and no samples; docs/checks.md lists the checks.
      flex=published runs the method with its authors' settings. docs/events.md explains the rest.

      $CONFIG
