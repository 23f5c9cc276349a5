"""Regression in closed form: feature sets, screening, whitened moments, and penalties chosen by the evidence."""
