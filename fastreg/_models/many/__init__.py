"""`fit_batched`, `fit_grouped` and `fit_rolling`."""
