# The architecture and training that nmmr_u, nmmr_v and naive_net share.
width: 128
training:
  steps: 300
  learning_rate: 0.03
  weight_decay: 0.0
  batch_size: 2048
images:
  encoders: [index, mlp] # or conv
  training:
    steps: 1500
    learning_rate: 0.01
    weight_decay: 1.0e-4
    batch_size: 256
