"""Feature maps. `binding.py` turns a `features` argument into what the models keep."""
