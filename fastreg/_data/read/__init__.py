"""Readers, from the arrays, frames and labels of other libraries to `fastreg._data`."""
