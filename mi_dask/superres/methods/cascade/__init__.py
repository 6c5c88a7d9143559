"""The cascade: layers of anchored regression."""
