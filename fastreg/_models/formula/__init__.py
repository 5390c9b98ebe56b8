"""Formulas: from a user's data frame to the frame that an ordinary fitting function takes."""
