_target_: nmmr.benchmarks.newey_powell.NeweyPowell
instruments: 1
