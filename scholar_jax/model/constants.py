"""Constants that the model shares with code that does not import JAX."""

PADDING = -1  # the row index of a row that only pads a batch
MIN_DIVISOR = 1e-30
