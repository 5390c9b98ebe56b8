"""The binding of the C library in csrc/, and its small dense algebra, which all backends use."""
