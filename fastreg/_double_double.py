class DoubleDouble: pass
