defaults: [pmmr]
