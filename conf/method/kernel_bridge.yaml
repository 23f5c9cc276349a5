_target_: nmmr.methods.kernel_bridge.method.KernelBridge
debias: true
least_identified: 0.2
relevance: {half_weight: 50.0, total: 1.5}
moments: {rank: 150, bandwidth: 0.6, treatment_rank: 24, treatment_bandwidths: [0.4, 0.25], ridge: 3.0}
evidence: {linear_prior: 10.0, typical_prior: 0.3, conviction: 0.05}
dictionary: # widths are in standard deviations of the columns together
  treatment: {rank: 24, widths: [0.5, 1.0, 2.0]}
  narrowest: 0.25
  proxies: {rank: 30, widths: [1.5]}
  proxy_slopes: {rank: 10, widths: [1.0, 3.0]}
  treatment_and_proxies: {rank: 60, widths: [0.7, 1.4]}
  covariates: {rank: 60, widths: [0.2, 0.5, 1.2]}
  covariate_slopes: {rank: 6, widths: [2.0]}
  everything: {rank: 80, widths: [0.5, 1.2]}
  most_slopes: 6
shapes: # null keeps the one prior with the most evidence
  bend_widths: [0.02, 0.1, 0.25, 0.5, 1.0]
  bend_shares: [0.1, 0.1, 0.2, 0.3, 0.3]
  places: 33
  bend_variance: 0.7
  smooth_variances: [0.03, 0.3, 3.0]
  smooth_growth: 1.6
  bend_odds: 1.0
  no_slope: 0.0
  no_smooth: -2.0
  rough: -3.0
  tuned: -3.0
