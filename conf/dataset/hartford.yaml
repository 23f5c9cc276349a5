_target_: nmmr.benchmarks.hartford.Hartford
correlation: 0.5
noise: 1.0
