# A W&B hyperparameter search on held-out loss, which never sees the truth: wandb sweep conf/wandb_sweep.yaml
command:
  - nmmr
  - dataset=kink
  - method=nmmr_v
  - seed=1000
  - split=true
  - wandb.mode=online
  - out=outputs/search
  - ${args_no_hyphens}
project: nmmr
run_cap: 60
method: bayes
metric:
  name: held_out_loss
  goal: minimize
parameters:
  method.kernel.nugget:
    distribution: log_uniform_values
    min: 50.0
    max: 800.0
  method.training.learning_rate:
    distribution: log_uniform_values
    min: 0.3
    max: 10.0
  method.width:
    values: [16, 32, 64]
