# Metrics in the run's folder, as csv/version_N/metrics.csv. Each start of the run has its own N.
mode: disabled
_target_: lightning.pytorch.loggers.CSVLogger
name: csv
