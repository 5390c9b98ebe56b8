"""Results as versioned states, in pickles and in `.npz` files."""
