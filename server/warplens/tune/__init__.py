"""Accuracy-gated tuning."""
