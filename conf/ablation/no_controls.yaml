# @package method
# The reduced form's residuals stay in the outcome.
kernel: {controls: false}
