defaults: [nmmr_v, _self_]
statistic: u
