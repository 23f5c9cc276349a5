defaults: [_network, _self_]
_target_: nmmr.methods.nmmr.method.NMMR
statistic: v
module: {_partial_: true} # ++method.module._target_=mine.Net takes the place of h's deep network
most_linear: 250
lack_of_fit: {least_evidence: 12.0, most_cells: 3000000, landmarks: 40, bandwidth: 0.6, frequencies: [1, 4, 12]}
deep:
  folds: 4
  direction_margin: 3.0
  direction_steps: 4
  leading: 2
  covariate_share: 0.2
  network:
    width: 32
    narrow_width: 16
    rank: 2
    frequencies: 16
    smoothness: 1.5
    embedding: 4
    curve_variance: 3.0
    embedding_variance: 0.3
    conviction: 0.5
  growth:
    first: {steps: 600, batch_size: 256}
    later:
      - {rows: 15000, steps: 500, batch_size: 1024, units: 32, frequencies: 28, smoothness: 1.2}
      - {rows: 150000, steps: 900, batch_size: 2048, units: 64, frequencies: 48, smoothness: 0.9}
    means_share: 0.4
    reduced_form_share: 0.4
    training:
      matrix_rate: 0.1
      embedding_rate: 0.04
      learning_rate: 0.02
      decay: 1000.0
      lasso: 0.15
      ramp: 0.4
      prior_every: 10
      module_rate: 0.01
      module_decay: 0.1
kernel:
  controls: true
  most_squared: 3
  copula: true
  function: null # ++method.kernel.function._target_=mine.Laplace takes the place of the Gaussian
  landmarks: 60
  bandwidth: 0.6
  treatment_landmarks: 24
  treatment_bandwidth: 0.4
  ridge: 20.0
  rank: 200
  nugget: 200.0
  nugget_rows: 1000
  width: 24
  training: # of the reduced form
    steps: 60
    learning_rate: 10.0
    batch_size: 1500
    growth: 2.5
    patience: 3
    tolerance: 6.0
    work: 100000
    warm_up: 2
    conviction: 0.3
    tails: 3.0
