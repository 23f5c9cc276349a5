"""One module per simulator: draw a sample, know the truth."""
