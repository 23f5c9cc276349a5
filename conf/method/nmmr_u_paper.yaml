defaults: [nmmr_v_paper, _self_]
statistic: u
depth: 4
