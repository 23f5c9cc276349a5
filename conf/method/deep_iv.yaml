defaults: [_relevance, _self_]
_target_: nmmr.methods.deep_iv.DeepIV
components: 10
draws: 4
hidden: [32, 32]
sharpness: 2.0
first_stage:
  steps: 300
  learning_rate: 0.01
  weight_decay: 1.0e-4
  batch_size: 256
training:
  steps: 300
  learning_rate: 0.01
  weight_decay: 1.0e-4
  batch_size: 256
