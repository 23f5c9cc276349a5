defaults: [_moments, _self_]
_target_: nmmr.methods.deep_gmm.DeepGMM
hidden: [32, 32]
sharpness: 3.4
relevance: {half_weight: 200.0, total: 0.7}
critic_speed: 4.5
training:
  steps: 700
  learning_rate: 0.015
  weight_decay: 4.6e-4
  batch_size: 512
