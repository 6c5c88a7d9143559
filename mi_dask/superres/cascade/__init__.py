"""The stages that train a cascade."""
