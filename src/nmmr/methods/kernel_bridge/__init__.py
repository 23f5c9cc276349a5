"""A closed-form bridge: a sum of kernels, each with the penalty that the evidence gives it."""
