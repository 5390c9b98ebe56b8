"""The tolerances of docs/accuracy.md, and the rounding errors that the passes are held to."""

PLAIN_UNIT = 2.0**-53
EXTENDED_UNIT = PLAIN_UNIT**2

# The error of a sum and its factorisation, in roundings: 16, with a margin of 4.
ROUNDINGS = 64

# Squares within this and its reciprocal can be multiplied and divided freely.
SAFE_SQUARE = 2.0**400

# Up to this many products, a double-double pass costs next to nothing. csrc/fit.c agrees.
POLISHED_CELLS = 4096

COEFFICIENT_TOLERANCE = 1e-10

LEAST_COEFFICIENT_NORM = 1e-3

RSS_TOLERANCE = 5e-9

# Residuals below this, relative to y as it was given, are at its rounding level.
ROUNDING_LEVEL = 4 * 2.0**-52

# Small inputs are refined to this, so that even an intercept that cancels is rounded right.
POLISH_TOLERANCE = 1e-22

# A value this far below y, or a square this far below y's, is 0 if its error allows.
ZERO_THRESHOLD = 2.0**-80

ZERO_SQUARE_THRESHOLD = 2.0**-100

# Refinement is trusted if each step must shrink the error at least this much.
MAX_CONTRACTION = 0.01

# Plain sums cannot tell a smaller remainder, relative to its column's square, from none.
PLAIN_RESOLUTION = 1e-11

# Standard errors are as good as those of the compiled fits, or come from double-double sums.
MAX_INVERSE_ERROR = 1e-9
