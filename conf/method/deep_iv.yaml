_target_: nmmr.methods.deep_iv.DeepIV
components: 10
hidden: [64, 32]
first_stage:
  steps: 800
  learning_rate: 0.01
  weight_decay: 1.0e-4
  batch_size: 256
training:
  steps: 800
  learning_rate: 0.01
  weight_decay: 1.0e-4
  batch_size: 256
