# @package method
# No averaging.
members: 1
