defaults:
  - _self_
  - dataset: demand
  - method: nmmr_v
  - ablation: null # a part of nmmr_u or nmmr_v to leave out
  - inference: null # default adds the intervals of nmmr.fit to each run, and scores them
  - experiment: null
  - launcher: serial
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

n: 5000
seed: 0

# Nothing below changes a result, or the identity of a run.
out: outputs/default
accelerator: auto # auto, cpu or gpu
threads: 1 # per run; with one, every launcher gives the same numbers
overwrite: false # true redoes finished runs
save_model: false # true keeps each fitted h, for nmmr.load_model
wandb:
  mode: offline # offline, online or disabled
  project: nmmr
  entity: null
pack: # how runs are packed into a launcher's jobs
  runs: 8 # in each job, as far as the two limits allow
  min_jobs: 16
  max_jobs: 1000

hydra:
  output_subdir: null
  job:
    name: nmmr
    chdir: false
  sweep:
    dir: ${oc.env:NMMR_LAUNCH_DIR} # under out/hydra
