defaults: [_ratio, _relevance, _evidence, _self_]
_target_: nmmr.methods.importance_weighting.WeightedKernel
rank: 100
widths: [0.5, 1.0, 2.0] # times the median distance
