"""Gram matrices, low-rank features, the moment losses and their closed-form solution."""
