# @package _global_
# A hundred random designs, one replicate each. To tune, pass 'dataset.design=range(1000,1300)' seed=1000.
out: outputs/random

hydra:
  sweeper:
    params:
      dataset: random
      dataset.design: range(100)
      method: nmmr_u,nmmr_v,kernel_bridge,kpv,pmmr,sieve,iw_kernel,iw_mm,iw_ls,dfpv,deep_gmm,deep_iv,cevae,naive_net,two_sls
      n: 500,2000,10000
      seed: 0
