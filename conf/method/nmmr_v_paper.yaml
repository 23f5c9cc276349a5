_target_: nmmr.methods.nmmr_paper.PublishedNMMR
statistic: v
width: 80
depth: 3
training:
  epochs: 3000
  learning_rate: 3.0e-3
  weight_decay: 3.0e-6
  batch_size: 1000
images:
  epochs: 500
  learning_rate: 3.0e-5
  weight_decay: 3.0e-7
  batch_size: 256
