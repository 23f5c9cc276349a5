# @package method
# The shallow network alone, however intricate the table.
lack_of_fit: {least_evidence: 1.0e+9}
