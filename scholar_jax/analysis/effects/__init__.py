"""Regressions of topic shares on metadata."""
