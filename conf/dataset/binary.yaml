_target_: nmmr.benchmarks.binary.Binary
