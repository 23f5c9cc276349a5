defaults: [dfpv]
