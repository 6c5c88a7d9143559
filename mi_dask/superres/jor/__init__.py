"""The stages that train the methods which search stored patches."""
