"""Plan a sweep, run each configuration, store its result and log it to W&B."""
