_target_: nmmr.methods.two_sls.TwoStageLeastSquares
