# @package _global_
# The intervals and the checks of a correct model, with few clusters and with none.
out: outputs/clusters

hydra:
  sweeper:
    params:
      inference: default
      method: nmmr_v,two_sls
      dataset: linear
      dataset.setting: proxies,instruments
      dataset.clusters: 5,10,30,null
      dataset.spare: 1
      n: 1000
      seed: range(200)
