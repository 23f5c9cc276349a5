_target_: nmmr.methods.least_squares.LeastSquares
quadratic: false
with_z: false
