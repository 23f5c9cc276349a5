# The moment features with which rivals fit, or choose among their own fits.
moments:
  rank: 150
  bandwidth: 0.6 # times the median distance
  treatment_rank: 24
  treatment_bandwidths: [0.4, 0.25] # below 10,000 rows, and from there up
  ridge: 3.0
