# @package _global_
# Sixty intricate designs, one replicate each. To tune, pass 'dataset.design=range(1000,1060)' seed=1000.
out: outputs/intricate

hydra:
  sweeper:
    params:
      dataset: intricate
      dataset.design: range(60)
      method: nmmr_u,nmmr_v,boosted_control,kernel_bridge,dfpv,two_sls
      n: 5000,50000
      seed: 0
