# @package method
# The network is hardly trained.
training: {steps: 2}
