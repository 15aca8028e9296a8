"""Test suites, launchers and the built-in collectives."""
