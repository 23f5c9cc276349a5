# The density ratio that the iw_* methods share.
ratio:
  form: kernel # or neural
  rank: 100
  widths: [0.25, 0.5, 1.0]
  training: # of the neural form
    steps: 600
    learning_rate: 0.01
    weight_decay: 1.0e-4
    batch_size: 96
