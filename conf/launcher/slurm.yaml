# @package _global_
# One Slurm array. Set hydra.launcher.partition, and hydra.launcher.gpus_per_node=1 for GPUs.
defaults:
  - override /hydra/launcher: submitit_slurm

pack:
  min_jobs: 2

hydra:
  launcher:
    name: nmmr
    cpus_per_task: ${threads}
    mem_gb: 4
    timeout_min: 120
