# @package method
# Every row counts the same.
kernel: {efficient: false}
