_target_: nmmr.benchmarks.sigmoid.Sigmoid
