defaults: [_relevance, _moments, _self_]
_target_: nmmr.methods.dfpv.DFPV
hidden: [32, 16]
features: 4
ridge: 0.1
first_stage_steps: 5
training:
  steps: 200
  learning_rate: 0.02
  weight_decay: 1.0e-3
  batch_size: 2500
decays: [1.0, 0.1] # factors on weight_decay; the fit with the lowest moment loss is kept
