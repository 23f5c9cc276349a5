# How the rival kernel methods weight covariates in a distance.
relevance:
  half_weight: 50.0
  total: 1.5
