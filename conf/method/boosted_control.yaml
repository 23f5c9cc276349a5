# Needs the boosting extra.
_target_: nmmr.methods.boosted_control.BoostedControl
folds: 3
trees: 1500
patience: 30
learning_rate: 0.1
leaves: 15
leaf_rows: 20
column_share: 0.7
penalty: 10.0
