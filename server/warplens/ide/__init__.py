"""Editor features as plain functions from an Analysis to plain data."""
