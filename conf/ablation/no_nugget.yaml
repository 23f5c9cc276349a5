# @package method
# The moments alone, with next to no squared error beside them.
kernel: {nugget: 1.0}
