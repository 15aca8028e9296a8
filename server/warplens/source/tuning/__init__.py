"""What the TUNE lines of a kernel say: their syntax, their space and their mistakes. Pure."""
