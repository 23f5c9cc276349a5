defaults: [_relevance, _moments, _self_]
_target_: nmmr.methods.deep_gmm.DeepGMM
hidden: [32, 32]
critic_speed: 5.0
training:
  steps: 1500
  learning_rate: 0.002
  weight_decay: 1.0e-5
  batch_size: 1024
