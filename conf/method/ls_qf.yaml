defaults: [ls, _self_]
quadratic: true
