# How nmmr.fit gets from a fitted h to estimates, intervals and checks. docs/intervals.md explains each step.
_target_: nmmr.inference.recipe.Inference
level: 0.95
folds: 4
two_folds_from: 20000
repeats: {most: 8, work: 2400000, overhead: 50, tolerance: 0.15}
spline: {power: 0.24, fewest: 5, most: 12, f_per_term: 20.0} # along a modifier
dictionary:
  screening: {least_wald: 12.0, most_covariates: 10, most_endogenous: 20, half_weight: 50.0, total: 1.5}
  terms: {least_wald: 16.0, level: 0.05, most_terms: 60, candidates: 300, most_tripled: 12, peak_widths: [0.15, 0.35], generations: 3}
  widths: [2.0, 0.8, 0.3, 0.1] # in standard deviations of the columns together
  ranks: [8, 14, 28, 70]
  narrowest_from: 10000
  joint_rank: 30
  most_crossed: 4
first_stage:
  prior: {typical: 0.01, weight: 0.002}
  least_wald: 12.0
  jackknife: true
  proxy_level: 0.001
curve_level: 0.01
correction:
  prior: {typical: 0.03, weight: 0.005}
  unlearnt: 0.3
  restraint: 4.0
  weak_prior: 1.0
learner: nmmr_v
product_bound: 1.0
unconfounded_factor: 2.0
