"""Life inside other programs: imports, threads, forks, interrupts and read-only installs."""

import os
import subprocess
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import numpy as np
import pytest

import fastreg
from fastreg._base.pool import run_in_order
from fastreg._base.threads import default_threads, usable_cores
from fastreg._native.binding import integer_bytes
from tests.processes import ROOT, script

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")


def test_import_is_light_and_small_fits_need_no_compiler():
    loaded = script("""
        import sys
        print(sorted({"numba", "scipy", "sklearn"} & set(sys.modules)))
        x = np.arange(2000.0, 2026)
        for X in (x, np.c_[x, x], np.vander(x, 5), np.eye(26, 40)):
            fastreg.fit(X, x).score(X, x), fastreg.moments(X, x).solve().predict(X)
        print("numba" in sys.modules)
    """)
    assert loaded.split() == ["[]", "False"]


@pytest.mark.parametrize(("m", "n"), [(400_001, 3), (60_001, 40), (5_001, 300)])
@pytest.mark.parametrize("precision", ["auto", "extended"])
def test_bits_do_not_depend_on_the_threads(rng, m, n, precision):
    X, y = rng.normal(size=(m, n)), rng.normal(size=m)

    def run(threads):
        model = fastreg.fit(X, y, precision=precision, threads=threads)
        slopes, _ = fastreg.gradient(X, y, model.coef, threads=threads)
        return np.r_[model.coef, model.rss, slopes].tobytes()

    with ThreadPoolExecutor(8) as callers:
        assert set(callers.map(run, [1, 2, 3, 4, 7, 16, 64, None])) == {run(1)}


@posix_only
def test_a_forked_child_gets_the_same_bits():
    status = script("""
        import os
        X, y = np.hsplit(np.random.default_rng(0).normal(size=(500_000, 9)), [8])
        coef = fastreg.fit(X, y, threads=4).coef
        if (child := os.fork()) == 0:
            os._exit(7 * np.array_equal(fastreg.fit(X, y, threads=4).coef, coef))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """)
    assert status == "7"


@posix_only
@pytest.mark.parametrize(
    "call",
    ["fit(X, y, backend=backend)", "gradient(X, y, X[0], backend=backend)", "extended(X, y)"],
)
def test_ctrl_c_ends_a_pass_and_leaves_it_usable(backend, call):
    """The interrupted fit would take days, so only an interrupt can let this end."""
    printed = script(f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        from fastreg import fit, gradient
        from fastreg._backends import choice
        from fastreg._data.rows import Rows
        from fastreg._data.shift_scale import ShiftScale
        backend = "{backend}"

        def extended(X, y):
            rows = Rows.of(X, y[:, None])
            scaling = ShiftScale.identity(rows)
            sums, _ = choice.load_backend(backend).extended_gram(rows, scaling, None)
            return sums.high[-1, :9]

        def run(table):
            X, y = table[:, 1:], table[:, 0]
            return repr({call})

        table = np.random.default_rng(0).normal(size=(20_000, 41))
        before = run(table)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            run(np.broadcast_to(table[0], (10**12, 41)))
        except KeyboardInterrupt:
            print(run(table) == before)
    """)
    assert printed == "True"


@posix_only
def test_ctrl_c_ends_one_long_task_of_windows():
    printed = script("""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        from fastreg._backends.blas import many
        many._tasks = lambda items, *_: [0, items.size]
        many.check = lambda status, check=many.check: print(status) or check(status)
        X = np.random.default_rng(0).normal(size=(30_000, 100))
        fit, y = fastreg.fit_rolling, X.sum(axis=1)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            fit(X, y, None)
        except KeyboardInterrupt:
            print(many.lib.FASTREG_INTERRUPTED)
    """)
    assert printed.split() == ["4", "4"]


def test_every_solve_of_wide_windows_looks_for_an_interrupt():
    printed = script("""
        from fastreg._backends.blas import many
        from fastreg._native import binding
        polls = []
        binding.ffi.def_extern("fastreg_check_signals")(lambda: polls.append(0) or 0)
        many._tasks = lambda items, *_: [0, items.size]
        X = np.random.default_rng(0).normal(size=(64, 400))
        fastreg.fit_rolling(X, X[:, 0], 64, backend="blas")
        print(len(polls))
    """)
    assert int(printed) >= 64 // 4  # One vector solves up to 4 windows.


def test_a_later_process_loads_the_jit_kernels_from_the_cache():
    code = """
        from numba.core import event
        with event.install_recorder("numba:run_pass") as passes:
            fastreg.loss(np.eye(90, 30), np.arange(90.0), np.ones(30), backend="cpu")
        print(len(passes.buffer))
    """
    script(code, FASTREG_KERNELS="jit")
    assert script(code, FASTREG_KERNELS="jit") == "0"


def test_threads_may_race_to_load_scipy():
    code = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        X = np.random.default_rng(0).normal(size=(50, 4))
        y, start = np.sin(X[:, 0]), threading.Barrier(5)
        calls = [
            lambda: fastreg.fit(X, np.sin(X)),
            lambda: fastreg.fit_kernel(X, y, alpha=1),
            lambda: fastreg.fit_cv(X, y),
            lambda: fastreg.fit_bayes(X, y),
            lambda: fastreg.fit(X, y).summary(),
        ]
        with ThreadPoolExecutor(5) as pool:
            print(len(list(pool.map(lambda call: (start.wait(), call()), calls))))
    """
    assert [script(code) for _ in range(3)] == ["5"] * 3


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "f2"])
@pytest.mark.parametrize("n", [8, 256])
def test_data_is_not_copied_or_kept(rng, dtype, n):
    m = 2**24 // n
    X, y = rng.integers(100, size=(m, n), dtype="i1").astype(dtype), rng.normal(size=m)
    X.flags.writeable = False
    fastreg.fit(X, y)  # Loading the kernels takes memory too.
    tracemalloc.start()
    model = fastreg.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32e6
    watcher = weakref.ref(X)
    del X
    assert watcher() is None
    assert model.n_rows == m


def test_dependent_columns_and_weights_take_no_memory_per_row(rng):
    x = rng.random(6_000_000, "f4")
    X, weights = np.broadcast_to(x[:, None], (len(x), 2)), x > 0.1
    fastreg.fit(X, x, sample_weight=weights)
    tracemalloc.start()
    assert fastreg.fit(X, x, sample_weight=weights).rank == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(x)


@pytest.mark.slow
def test_rows_past_32_bits_are_counted():
    m = 2**31 + 5
    x = np.broadcast_to(3.0, m)
    found = fastreg.moments(x, x, precision="double")
    assert (found.n_rows, found.weight, found.x_mean.item()) == (m, m, 3)


@pytest.mark.parametrize(
    ("own", "openmp", "expected"), [("3", "5", 3), ("", "5,1", 5), ("", "many", usable_cores())]
)
def test_where_the_thread_count_comes_from(monkeypatch, own, openmp, expected):
    monkeypatch.setenv("FASTREG_NUM_THREADS", own)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert default_threads()[0] == expected


def test_the_argument_comes_before_the_environment(monkeypatch):
    monkeypatch.setenv("FASTREG_NUM_THREADS", "0")
    assert fastreg.gram([2], backend="cpu", threads=1) == 4
    with pytest.raises(ValueError, match="FASTREG_NUM_THREADS is '0'"):
        fastreg.gram([2], backend="cpu")


def test_an_error_in_a_helper_reaches_the_caller():
    caller, has_failed = threading.current_thread(), threading.Event()

    def run(_):
        if threading.current_thread() is caller:
            return has_failed.wait(60)
        has_failed.set()
        raise MemoryError

    with pytest.raises(MemoryError):
        run_in_order(run, lambda _: None, tasks=4, threads=2, in_flight=4)


def test_the_width_of_blas_integers_is_read_from_scipy():
    signature = "void (char *, {0} *, double *, {0} *, {0} *)".format
    assert [integer_bytes(signature(name)) for name in ("int", "npy_int64_t")] == [4, 8]
    with pytest.raises(RuntimeError, match="width is unknown"):
        integer_bytes(signature("mystery"))


def test_show_config(capsys):
    fastreg.show_config()
    lines = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert lines["fastreg"] == fastreg.__version__
    assert {"blas", "cpu", "threads"} <= set(lines)


def test_a_good_guest_changes_nothing_prints_nothing_and_starts_threads_late():
    """What other libraries do by themselves happens before the snapshot."""
    code = """
        import gc, logging, os, random, sys, threading, warnings
        import narwhals, numba, numpy as np, pandas as pd, scipy.linalg, scipy.optimize
        import scipy.sparse, scipy.spatial, scipy.special, threadpoolctl
        numba.njit(lambda: 0)()

        def settings():
            root = logging.getLogger()
            return (
                dict(os.environ), warnings.filters[:], warnings.showwarning, root.level,
                root.handlers[:], logging.root.manager.disable, random.getstate(),
                repr(np.random.get_state()), np.geterr(), np.get_printoptions(),
                threadpoolctl.threadpool_info(), numba.config.NUMBA_NUM_THREADS,
                numba.config.THREADING_LAYER, sys.getrecursionlimit(), gc.isenabled(),
            )

        before = settings()
        import fastreg
        X = np.random.default_rng(0).normal(size=(400_000, 9))
        small, y = X[:60, 1:], X[:60, 0]
        for call in (fastreg.fit, fastreg.fit_gd, fastreg.fit_bayes, fastreg.fit_kernel):
            call(small, y).predict(small)
        fastreg.fit_cv(pd.DataFrame(small), y).model.summary()
        fastreg.fit_rolling(small, y, 20), fastreg.fit(scipy.sparse.csr_array(small), y)
        assert threading.active_count() == 1
        fastreg.fit(X[:, 1:], X[:, 0], threads=2)
        assert [t.daemon for t in threading.enumerate()] == [False, True]
        assert settings() == before
    """
    run = subprocess.run(
        [sys.executable, "-c", dedent(code)], capture_output=True, cwd=ROOT, timeout=600
    )
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")


def test_the_interpreter_exits_while_a_fit_runs_on_another_thread():
    """That fit would take days."""
    printed = script("""
        import threading, time
        X = np.broadcast_to(np.arange(9.0), (10**12, 9))
        fastreg.gram(X[:10**6])
        threading.Thread(target=fastreg.gram, args=[X], daemon=True).start()
        time.sleep(0.3)
        print("leaving")
    """)
    assert printed == "leaving"


@posix_only
def test_multiprocessing_gives_the_same_bits():
    printed = script("""
        import multiprocessing
        X, y = np.hsplit(np.random.default_rng(0).normal(size=(300_000, 9)), [8])
        coef = fastreg.fit(X, y).coef
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(np.array_equal(pool.apply(fastreg.fit, (X, y)).coef, coef))
    """)
    assert printed.split() == ["True", "True"]
