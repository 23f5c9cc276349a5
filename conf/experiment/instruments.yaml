# @package _global_
# Every instrumental benchmark and method.
out: outputs/instruments

hydra:
  sweeper:
    params:
      dataset: newey_powell,newey_powell_10,sigmoid,ai_chen,hartford,hartford_strong,zoo_abs,zoo_linear,zoo_sin,zoo_step
      method: nmmr_u,nmmr_v,kernel_bridge,iw_mm,iw_ls,iw_kernel,kiv,mmr_iv,dfiv,deep_iv,deep_gmm,sieve,two_sls,naive_net
      n: 1000,5000
      seed: range(20)
