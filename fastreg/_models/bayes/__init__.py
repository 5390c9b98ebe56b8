"""`fit_bayes`."""
