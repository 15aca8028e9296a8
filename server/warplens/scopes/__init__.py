"""Tie generated code to the loops and statements that made it. Pure."""
