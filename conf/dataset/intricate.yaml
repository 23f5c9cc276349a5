_target_: nmmr.benchmarks.intricate.design.IntricateDesign
design: 0
