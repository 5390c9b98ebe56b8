"""What all models share: reading a call's data, and predicting."""
