defaults: [_relevance, _self_]
_target_: nmmr.methods.kpv.KPV
rank: 150
widths: [0.5, 1.0, 2.0] # times the median distance
undersmoothing: 10.0
