"""The tables of docs/performance.md. `compare.py` calls the `main` of each."""
