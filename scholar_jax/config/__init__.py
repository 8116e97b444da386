"""Every setting, with its default and help text. Flags and estimator parameters are generated from these."""
