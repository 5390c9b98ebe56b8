"""From Gram matrices or products with X to solutions that meet docs/accuracy.md."""
