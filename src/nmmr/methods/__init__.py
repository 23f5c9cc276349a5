"""The estimators: one module each, or one folder for a large one."""
