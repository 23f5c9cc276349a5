_target_: nmmr.methods.cevae.CEVAE
latent: 20
hidden: [64, 32, 16]
training:
  steps: 1000
  learning_rate: 0.005
  weight_decay: 1.0e-4
  batch_size: 256
