# @package _global_
# Demand at 72 levels of noise in the proxies.
out: outputs/noise

hydra:
  sweeper:
    params:
      dataset: demand
      method: nmmr_u,nmmr_v,kernel_bridge,kpv,pmmr,dfpv,cevae,naive_net,two_sls,ls,ls_qf
      n: 5000
      dataset.z_noise: 0,0.01,0.1,0.5,1,2,4,8,16
      dataset.w_noise: 0,0.01,0.1,0.5,1,16,64,150
      seed: range(20)
