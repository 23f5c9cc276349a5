_target_: nmmr.benchmarks.random.design.RandomDesign
design: 0 # report on 0 to 99; tune on 1000 and up
