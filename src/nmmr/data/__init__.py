"""A sample with its roles; scaling; reading and checking a table."""
