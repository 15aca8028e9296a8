"""What a change did to every kernel."""
