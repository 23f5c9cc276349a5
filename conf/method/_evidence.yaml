# How the rival closed forms choose their penalties.
evidence:
  linear_prior: 10.0
  typical_prior: 0.3
  conviction: 0.05
