"""One module per algorithm, and the training loop that they share."""
