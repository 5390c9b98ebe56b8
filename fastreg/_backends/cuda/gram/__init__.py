"""The Gram kernel: its register tiles, their plan, and the choice among its variants."""
