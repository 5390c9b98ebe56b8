"""What the benchmarks share: a table of cases, each of which makes its data and returns a call."""

from abc import ABC, abstractmethod


class Cases(ABC):
    """A benchmark for each entry of `cases`. A case skips by raising NotImplementedError."""

    param_names = ["case"]
    timeout = 300

    @property
    @abstractmethod
    def cases(self): ...

    def __init_subclass__(cls):
        if isinstance(cls.cases, dict):
            cls.params = list(cls.cases)


class Calls(Cases):
    """The time and the peak memory of each call, once its kernels are compiled."""

    def setup(self, case):
        self.call = self.cases[case]()
        self.call()

    def time_call(self, _):
        self.call()

    def peakmem_call(self, _):
        self.call()
