# @package method
# The ten strongest covariates get hidden units, however weak.
screening: {least_wald: -1.0e+9}
