"""From a file or a data frame to a sample."""
