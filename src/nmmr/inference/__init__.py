"""Curves, effects, intervals and diagnostics, from any fitted bridge."""
