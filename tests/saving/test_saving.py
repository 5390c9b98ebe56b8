"""`save` and `load`."""

import datetime
import decimal
import fractions
import io
import os
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import fastreg
from tests.saved_results import FOLDER, MAKERS, predictions

MODEL = fastreg.fit([0, 1, 2, 3], [0, 1, 1, 3])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mödel"


def public_values(result):
    names = [name for name in dir(result) if isinstance(getattr(type(result), name), property)]
    values = {name: getattr(result, name) for name in names}
    return {n: repr(v) if n in ("model", "features") else v for n, v in values.items()}


@pytest.mark.parametrize("name", MAKERS)
def test_a_loaded_result_is_the_same(path, name):
    result = MAKERS[name]()
    result.save(path)
    loaded = fastreg.load(str(path))
    assert (type(loaded), repr(loaded)) == (type(result), repr(result))
    assert predictions(loaded).tobytes() == predictions(result).tobytes()
    np.testing.assert_equal(public_values(loaded), public_values(result))
    with np.load(path, allow_pickle=False) as arrays:
        assert dict(arrays)["format_version"] == 1
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("name", MAKERS)
def test_files_of_format_1_open_whole(name):
    loaded = fastreg.load(FOLDER / f"{name}_1.npz")
    np.testing.assert_allclose(predictions(loaded), np.loadtxt(FOLDER / f"{name}_1.txt"), atol=1e-9)
    if not isinstance(loaded, fastreg.LassoPath):
        assert np.max(getattr(loaded, "model", loaded).n_dropped) == 1
    assert public_values(loaded)


@pytest.mark.parametrize("shape", [(3000, 70), (10, 40)])
@pytest.mark.parametrize("call", [fastreg.fit, fastreg.fit_bayes, fastreg.fit_kernel])
def test_larger_models_predict_the_same_bits(rng, backend, path, shape, call):
    X, y = rng.normal(5, 1, shape), rng.normal(size=(shape[0], 3))
    model = call(X[:500], y[:500])
    model.save(path)
    expected = model.predict(X, backend=backend)
    np.testing.assert_array_equal(fastreg.load(path).predict(X, backend=backend), expected)


def test_loaded_moments_add_and_summarise(path):
    fastreg.moments([0, 1], [0, 1]).save(path)
    model = (fastreg.load(path) + fastreg.moments([2, 3], [1, 3])).solve()
    np.testing.assert_allclose(model.summary().stderr, MODEL.summary().stderr)


REPEATED_HOUR = pd.date_range("2026-11-01 05:30Z", periods=2, freq="h").tz_convert("US/Eastern")


@pytest.mark.parametrize(
    "keys",
    [
        ["é", "b"],
        [2**70, 1],
        [b"a", b"b"],
        [1.5, 2],
        [decimal.Decimal("0.1"), decimal.Decimal(2)],
        [uuid.UUID(int=1), uuid.UUID(int=2)],
        [datetime.time(9), datetime.time(9, 30)],
        pd.date_range("2026", periods=2, tz="Asia/Tokyo"),
        pd.date_range("2026", periods=2, freq="ns", tz="Asia/Tokyo"),
        REPEATED_HOUR,
        list(REPEATED_HOUR.to_pydatetime()),
        pd.period_range("2026", periods=2, freq="M"),
        pd.Series(pd.period_range("2026", periods=2, freq="Q-NOV")),
        pd.cut([1, 9], 2),
        pd.interval_range(REPEATED_HOUR[0], periods=2, freq="h"),
        pd.interval_range(pd.Timedelta(0), periods=2),
        [(datetime.date(2026, 1, 1), datetime.timedelta(at, 2, 3), b"\0") for at in (1, 2)],
        [(np.datetime64(at, "ns"), np.timedelta64(1, "M"), pd.Timedelta(1)) for at in (1, 2)],
    ],
)
def test_keys(path, keys):
    fastreg.fit_grouped([1, 2], [1, 2], keys, alpha=1).save(path)
    assert fastreg.load(path).predict([1, 2], keys) == pytest.approx([1, 2])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="There are no named pipes here.")
def test_an_open_file_is_refused():
    for call in (fastreg.fit([0, 1], [0, 1]).save, fastreg.load):
        with pytest.raises(TypeError, match="Pass the name of a file"):
            call(io.BytesIO())


def test_a_pipe_is_written_to_and_stays(path):
    os.mkfifo(path)
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(fastreg.load, path)
        MODEL.save(path)
    assert (loading.result().coef, path.is_fifo()) == (MODEL.coef, True)


class Doubled:
    def transform(self, X):
        return 2 * X


@pytest.mark.parametrize(
    "make",
    [
        lambda x: fastreg.fit_kernel(x, x, kernel=lambda a, b: a @ b.T),
        lambda x: fastreg.fit(x, x, features=Doubled()),
        lambda x: fastreg.fit(x, x, features=fastreg.Nystroem(2, kernel=lambda a, b: a @ b.T)),
        lambda x: fastreg.fit_grouped(x, x, list(map(fractions.Fraction, x))),
    ],
)
def test_a_users_object_is_refused_and_the_old_file_stays(path, make):
    MODEL.save(path)
    with pytest.raises(TypeError, match=r"cannot be saved.*pickle it"):
        make([1, 2, 3]).save(path)
    assert fastreg.load(path).coef == MODEL.coef


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def fill_the_disk(file, **_):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    MODEL.save(path)
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match=r"No space.*mödel"):
        fastreg.fit([0, 1], [0, 5]).save(path)
    assert (fastreg.load(path).coef, os.listdir(path.parent)) == (MODEL.coef, [path.name])


def test_a_cut_or_changed_file_is_refused_or_unharmed(path):
    MODEL.save(path)
    whole = path.read_bytes()
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="cut short or damaged"):
            fastreg.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            outcome = repr(fastreg.load(path))
        except ValueError as error:
            outcome = str(error)
        assert outcome == repr(MODEL) or "cut short or damaged" in outcome


@pytest.mark.parametrize(
    "write",
    [
        lambda file: np.savez(file, coef=[1]),
        lambda file: np.save(file, [1]),
        lambda file: pickle.dump(MODEL, file),
        lambda file: np.savez(file, format_version=1, fastreg=np.array([MODEL], object)),
    ],
)
def test_a_foreign_file(path, write):
    with path.open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match="not written by fastreg"):
        fastreg.load(path)


@pytest.mark.parametrize("change", ["file", "result", "class"])
def test_a_newer_file(path, change):
    MODEL.save(path)
    with np.load(path) as file:
        arrays = dict(file)
    text = arrays["fastreg"].tobytes()
    text = text.replace(b'"format": ', b'"format": 9') if change == "result" else text
    text = text.replace(b"LinearFit", b"LassoFit") if change == "class" else text
    arrays |= {"fastreg": np.frombuffer(text, np.uint8), "format_version": 1 + (change == "file")}
    with path.open("wb") as file:
        np.savez(file, **arrays)
    with pytest.raises(ValueError, match="Upgrade fastreg"):
        fastreg.load(path)


def test_a_changed_header_of_a_large_array(rng, path):
    fastreg.fit_rolling(*rng.normal(size=(2, 3000)), 10).save(path)
    cells = bytearray(path.read_bytes())
    cells[cells.index(b"{'descr'") - 2] ^= 2
    path.write_bytes(cells)
    with pytest.raises(ValueError, match="cut short or damaged"):
        fastreg.load(path)
