"""A sample and its scaling."""
