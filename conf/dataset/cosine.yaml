_target_: nmmr.benchmarks.cosine.Cosine
