defaults: [_relevance, _moments, _evidence, _self_]
_target_: nmmr.methods.pmmr.PMMR
rank: 150
widths: [0.5, 1.0, 2.0] # times the median distance
