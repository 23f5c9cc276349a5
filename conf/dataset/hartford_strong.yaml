defaults: [hartford, _self_]
noise: 158.0
