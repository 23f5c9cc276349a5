defaults: [_moments, _self_]
_target_: nmmr.methods.deep_gmm.DeepGMM
hidden: [32, 32]
sharpness: 3.0
relevance: {half_weight: 200.0, total: 0.7}
critic_speed: 5.0
training:
  steps: 700
  learning_rate: 0.01
  weight_decay: 1.5e-3
  batch_size: 512
