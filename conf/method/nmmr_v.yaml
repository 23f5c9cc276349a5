defaults: [_network, _self_]
_target_: nmmr.methods.nmmr.NMMR
statistic: v
anchor: 2.0
damping: 1.0e-3 # of the closed-form step on the last layer
