import pytest

from tests.backends.cuda.placing import move_all_rows


@pytest.fixture(autouse=True)
def _all_rows_on_a_gpu(monkeypatch):
    move_all_rows(monkeypatch)
