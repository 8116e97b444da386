"""Metadata columns: their types, their encodings and formulas. It imports no JAX."""
