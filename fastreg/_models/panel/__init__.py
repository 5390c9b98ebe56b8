"""Fixed effects and instruments."""
