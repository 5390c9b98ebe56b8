"""Cross-validation. `run.py` is the way in. Errors are (folds, alphas, targets) unless noted."""
