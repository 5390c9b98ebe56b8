"""Ridge fits for many alphas, from one decomposition."""
