"""The tests of the public functions once more, with all of their data moved to a GPU."""

import numpy as np
import pytest

from fastreg._inputs.rows import Rows
from fastreg._solvers.sums import Data
from tests.cuda.placing import resident_rows, to_host
from tests.test_bad_input import *  # noqa: F403
from tests.test_descent import *  # noqa: F403
from tests.test_fit import *  # noqa: F403
from tests.test_hard_data import *  # noqa: F403
from tests.test_loss import *  # noqa: F403
from tests.test_moments import *  # noqa: F403
from tests.test_published import *  # noqa: F403


@pytest.fixture(autouse=True, scope="module")
def _all_rows_on_a_gpu():
    join, new_output = Data.of, Rows.new_output
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Data, "of", lambda rows, *settings: join(resident_rows(rows), *settings))
        patch.setattr(Rows, "new_output", lambda *arguments: _on_host(new_output(*arguments)))
        yield


def _on_host(output):
    return output if isinstance(output, np.ndarray) else to_host(output)
