# @package _global_
# nmmr_v on the random designs, with each part of its recipe left out in turn. The parts are in conf/ablation.
out: outputs/ablation

hydra:
  sweeper:
    params:
      dataset: random
      dataset.design: range(100)
      method: nmmr_v
      ablation: glob(*)
      n: 2000
      seed: 0
