_target_: nmmr.benchmarks.zoo.Zoo
function: linear
