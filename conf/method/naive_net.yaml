defaults: [_network, _self_]
_target_: nmmr.methods.naive_net.NaiveNet
with_z: false
