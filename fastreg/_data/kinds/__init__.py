"""The kinds of `DesignMatrix`, but for the two plainest, which are in matrix.py."""
