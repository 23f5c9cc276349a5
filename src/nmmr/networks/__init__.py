"""Perceptrons and image encoders."""
