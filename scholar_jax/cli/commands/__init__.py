"""One module for each command, with its `SECTIONS` of settings and its `run` function."""
