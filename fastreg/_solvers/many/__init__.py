"""Many fits at once. `run.py` is the way in."""
