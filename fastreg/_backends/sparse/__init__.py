"""The passes for sparse rows and for categorical columns, on the host."""
