# @package method
# The penalty keeps its first guess.
training: {warm_up: 40, steps: 40}
