"""Explicit SIMD for Numba: a type for groups of registers, and instructions on it."""
