"""The loops over blocks of rows, and the register tiles inside them."""
