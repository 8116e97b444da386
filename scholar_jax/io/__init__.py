"""Paths, table readers, stored formats and output directories."""
