defaults:
  - _self_
  - dataset: demand
  - method: nmmr_v
  - experiment: null
  - launcher: serial

n: 5000
seed: 0

# Nothing below changes a result, or the identity of a run.
out: outputs/default
accelerator: auto # auto, cpu or gpu
threads: 1 # per run; with one, every launcher gives the same numbers
overwrite: false # true redoes finished runs
wandb:
  mode: offline # offline, online or disabled
  project: nmmr
  entity: null
pack: # how runs are packed into a launcher's jobs
  runs: 4
  max_jobs: 1000

hydra:
  output_subdir: null
  job:
    name: nmmr
    chdir: false
