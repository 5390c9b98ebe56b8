"""Standard errors, tests and intervals, for any model that has a bread and scores."""
