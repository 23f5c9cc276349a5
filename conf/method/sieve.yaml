defaults: [_evidence, _self_]
_target_: nmmr.methods.sieve.Sieve
knots: 8
