"""From passes over the data to a solution that keeps the promise of docs/accuracy.md."""
