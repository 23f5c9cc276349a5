defaults: [_ratio, _relevance, _self_]
_target_: nmmr.methods.importance_weighting.WeightedNetwork
squared_error: 0.0
hidden: [32, 32]
sharpness: 1.0
penalty: 0.05
steps: 300
learning_rate: 0.02
