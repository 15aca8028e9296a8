"""The one pipeline from a source text and its settings to an Analysis."""
