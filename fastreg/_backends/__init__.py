"""The passes over the data, and the choice of who runs them."""
