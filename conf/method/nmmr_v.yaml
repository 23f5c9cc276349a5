defaults: [_network, _self_]
_target_: nmmr.methods.nmmr.NMMR
statistic: v
anchor: 2.0
# On tables the network only corrects a closed form, so it is smaller than naive_net's.
width: 32
training:
  steps: 200
  learning_rate: 0.1
  batch_size: 1024
