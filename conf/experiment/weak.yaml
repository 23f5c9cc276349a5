# @package _global_
# The intervals as the first stage goes from useless to strong.
out: outputs/weak

hydra:
  sweeper:
    params:
      inference: default
      method: nmmr_v,two_sls
      dataset: linear
      dataset.setting: proxies,instruments
      dataset.f: 1,3,10,30,100
      n: 500
      seed: range(200)
