"""What every part may use: array types, double-double numbers, limits, threads and warnings."""
