_target_: nmmr.methods.cevae.CEVAE
latent: 8
hidden: [48]
training:
  steps: 600
  learning_rate: 0.02
  weight_decay: 3.0e-3
  batch_size: 256
