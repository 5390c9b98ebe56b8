import numpy as np
import pytest

from fastreg._inputs.rows import Rows
from fastreg._solvers.sums import Data
from tests.cuda.placing import resident_rows, to_host


def _on_host(output):
    return output if isinstance(output, np.ndarray) else to_host(output)


@pytest.fixture(autouse=True)
def _all_rows_on_a_gpu(monkeypatch):
    join, new_output = Data.of, Rows.new_output
    monkeypatch.setattr(Data, "of", lambda rows, *settings: join(resident_rows(rows), *settings))
    monkeypatch.setattr(Rows, "new_output", lambda *arguments: _on_host(new_output(*arguments)))
