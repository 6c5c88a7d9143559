"""Options, progress and messages."""
