"""Directives and code in, verdicts out. Pure."""
