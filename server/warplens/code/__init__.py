"""PTX, SASS, resources and targets. Pure."""
