# @package _global_
# How often the intervals of nmmr.fit cover the truth, over 400 random designs.
out: outputs/coverage

hydra:
  sweeper:
    params:
      inference: default
      method: nmmr_v,two_sls
      dataset: random
      dataset.design: range(400)
      n: 500,2000
      seed: 0
