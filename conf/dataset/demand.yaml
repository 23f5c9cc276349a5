_target_: nmmr.benchmarks.demand.Demand
z_noise: 1.0 # standard deviations
w_noise: 1.0
cap: 5.0 # on sales, in multiples of the price
