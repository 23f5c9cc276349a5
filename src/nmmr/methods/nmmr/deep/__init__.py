"""The deep networks, which learn what the covariates of an intricate table do. Start with `stage`."""
