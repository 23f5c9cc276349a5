defaults: [_network, _self_]
_target_: nmmr.methods.nmmr.NMMR
statistic: v
anchor: 0.7
