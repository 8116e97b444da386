"""Procedures that both the estimator and the commands call."""
