_target_: nmmr.methods.dfpv.DFPV
hidden: [32, 16]
sharpness: 3.0
relevance: {half_weight: 200.0, total: 0.5}
features: 2
instrument_features: 12
ridge: 1.0
first_stage_steps: 2
first_stage_decay: 1.0e-4
training:
  steps: 60
  learning_rate: 0.03
  weight_decay: 1.5e-3
  batch_size: 2500
