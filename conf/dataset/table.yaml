# @package _global_
n: null # all rows; a number draws that many, without replacement

dataset:
  _target_: nmmr.benchmarks.table.UserTable
  path: ???
  treatment: ???
  outcome: ???
  treatment_proxies: []
  outcome_proxies: []
  instruments: []
  covariates: []
  categorical: []
  cluster: null
  drop_missing: false
