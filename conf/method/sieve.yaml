_target_: nmmr.methods.sieve.Sieve
knots: 8
