defaults: [_evidence, _relevance, _self_]
_target_: nmmr.methods.sieve.Sieve
knots: 8
ridge: 30.0
