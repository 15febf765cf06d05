# Shared by the commands. They manage their own run folders, so Hydra leaves nothing behind.
hydra:
  run:
    dir: .
  sweep:
    dir: ${oc.select:runs_dir,runs}/.sweeps/${now:%Y-%m-%d_%H-%M-%S}
  output_subdir: null
  job_logging:
    formatters:
      simple:
        format: "%(message)s"
    handlers:
      file:
        class: logging.FileHandler
        filename: /dev/null
    root:
      level: WARNING
      handlers: [console]
    loggers:
      gravibert:
        level: INFO
