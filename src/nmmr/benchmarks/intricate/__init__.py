"""A numbered family of designs in which many covariates act in intricate ways."""
