defaults: [kpv]
