_target_: nmmr.benchmarks.kink.Kink
extra_covariates: 0
