_target_: hydra_plugins.nmmr_sweeper.StudySweeper
params: null # an experiment's grid, such as `seed: range(20)`
