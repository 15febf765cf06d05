# Events in the run's folder, under tensorboard/. It needs the package tensorboard.
mode: disabled
_target_: lightning.pytorch.loggers.TensorBoardLogger
name: tensorboard
version: ""
