"""Neural Maximum Moment Restriction, with our recipe. Start with `method`."""
