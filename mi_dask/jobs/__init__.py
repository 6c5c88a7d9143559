"""One module a command: its stages, in order."""
