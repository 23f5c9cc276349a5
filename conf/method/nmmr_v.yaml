defaults: [_network, _self_]
_target_: nmmr.methods.nmmr.NMMR
statistic: v
images:
  kernel: {components: 12, landmarks: 60, bandwidth: 0.7, ridge: 20.0, nugget: 20.0, restraint: 15.0}
  moment_training: {steps: 400, learning_rate: 0.02, weight_decay: 1.0e-4}
  preference: 3.0
  guarding: 4.0
kernel:
  controls: true
  most_squared: 3
  efficient: true
  landmarks: 60
  bandwidth: 0.6
  treatment_bandwidth: 0.4
  ridge: 20.0
  rank: 200
  nugget: 200.0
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
