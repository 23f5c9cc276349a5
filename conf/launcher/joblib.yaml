# @package _global_
# One worker for each core of this machine. hydra.launcher.n_jobs=4 takes fewer.
defaults:
  - override /hydra/launcher: joblib

hydra:
  launcher:
    n_jobs: -1
    batch_size: 1
