"""`fit_cv`. Errors are (folds, alphas, targets) unless noted."""
