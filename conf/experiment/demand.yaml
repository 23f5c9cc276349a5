# @package _global_
# The demand study of Kompa et al. (2022).
out: outputs/demand

hydra:
  sweeper:
    params:
      dataset: demand
      method: nmmr_u,nmmr_v,kernel_bridge,kpv,pmmr,dfpv,cevae,naive_net,two_sls,ls,ls_qf
      n: 1000,5000,10000,50000
      seed: range(20)
