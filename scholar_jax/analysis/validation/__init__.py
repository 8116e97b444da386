"""Validation of topics by raters: intrusion tasks, their scores, and random samples of documents."""
