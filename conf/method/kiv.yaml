defaults: [kpv, _self_]
widths: [0.35, 0.5, 0.7, 1.0, 1.4, 2.0] # finer, as most instrumental problems have only one to choose
