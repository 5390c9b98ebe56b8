"""The kernels that are built with the package, the choice among them, and the JIT beside them."""

import errno
import shutil
import types
from pathlib import Path

import numpy as np
import pytest

from fastreg._backends.cpu import compiled, target
from fastreg._backends.cpu.signatures import ENTRY_POINTS, PACKERS
from fastreg._backends.disk_cache import cached_code
from fastreg._data.dtypes import NATIVE_DTYPES
from tests.processes import ROOT, python, script

needs_a_build = pytest.mark.skipif(
    target.built_library() is None, reason="no build suits this CPU and source: install again"
)
LOADED = """
    import sys
    print(sorted({"numba", "llvmlite", "scipy"} & set(sys.modules)))
"""


@needs_a_build
def test_a_build_has_every_entry_point():
    addresses = {compiled._address_of(name) for name in ENTRY_POINTS}
    assert len(addresses) == len(ENTRY_POINTS)


def test_every_dtype_that_is_read_in_place_has_packers():
    assert set(map(np.dtype, PACKERS["row_panels"])) == set(NATIVE_DTYPES)


@needs_a_build
def test_no_call_loads_numba():
    printed = script("""
        import sys
        from tests.backends.cpu import kernel_tour
        kernel_tour.digest()
        print("numba" in sys.modules or "llvmlite" in sys.modules)
    """)
    assert printed == "False"


@needs_a_build
@pytest.mark.parametrize(
    ("shape", "noise"), [((100, 5), 1), ((100, 5), 0), ((20_000, 32), 0), ((3_000, 300), 1)]
)
def test_a_tall_fit_and_its_predictions_load_no_scipy(shape, noise):
    code = f"""
    X = np.random.default_rng(0).normal(size={shape})
    y = X[:, 0] + {noise} * np.sin(X[:, 1])
    model = fastreg.fit(X, y)
    model.predict(X), model.predict(X[:1]), model.loss(X, y), model.score(X, y)
    """
    assert script(code + LOADED) == "[]"


@needs_a_build
def test_built_and_jit_kernels_give_the_same_bits():
    code = """
        from tests.backends.cpu import kernel_tour
        from fastreg._backends.cpu.target import built_library, vector_unit
        print(built_library() is None, vector_unit().name, kernel_tour.digest())
    """
    built, jit = (script(code, FASTREG_KERNELS=choice).split() for choice in ("", "jit"))
    if built[1] != jit[1]:
        pytest.skip("the package was built for a narrower CPU")
    assert (built[0], jit[0]) == ("False", "True")
    assert built[2] == jit[2]


@needs_a_build
def test_show_config_says_which_kernels_run():
    assert "built with the package" in script("fastreg.show_config()", FASTREG_KERNELS="")
    assert "compiled by the JIT" in script("fastreg.show_config()", FASTREG_KERNELS="jit")


@needs_a_build
def test_edited_kernels_do_not_use_the_build(tmp_path):
    shutil.copytree(ROOT / "fastreg", tmp_path / "fastreg")
    code = f"""import sys; sys.path.insert(0, {str(tmp_path)!r})
from fastreg._backends.cpu.target import built_library
print(built_library() is None)"""
    assert python("-c", code) == "False"
    with (tmp_path / "fastreg/_backends/cpu/kernels/passes/blocks.py").open("a") as file:
        file.write("# Edited.\n")
    assert python("-c", code) == "True"


class TestChoice:
    @pytest.fixture
    def choose(self, monkeypatch, tmp_path):
        def choose(present, avx2, avx512, amd, wanted=""):
            for build in target.X86_BUILDS:
                if build.name in present.split():
                    (tmp_path / build.file_name).touch()
            processor = types.SimpleNamespace(
                fastreg_has_avx2=lambda: avx2,
                fastreg_has_avx512=lambda: avx512,
                fastreg_is_amd=lambda: amd,
            )
            monkeypatch.setattr(target, "lib", processor)
            monkeypatch.setattr(target.platform, "machine", lambda: "x86_64")
            monkeypatch.setattr(target, "library_folder", lambda: str(tmp_path))
            monkeypatch.setattr(target.ctypes, "CDLL", Path)
            monkeypatch.setenv("FASTREG_KERNELS", wanted)
            library = target.built_library.__wrapped__()
            return library and library.build.name

        return choose

    ALL = "avx512 avx512-amd avx2 avx2-amd"

    @pytest.mark.parametrize(
        ("present", "avx2", "avx512", "amd", "expected"),
        [
            (ALL, True, True, False, "avx512"),
            (ALL, True, True, True, "avx512-amd"),
            (ALL, True, False, False, "avx2"),
            (ALL, True, False, True, "avx2-amd"),
            (ALL, False, False, False, None),
            ("avx512", True, False, False, None),
            ("avx2-amd", True, True, False, "avx2-amd"),
        ],
    )
    def test_the_best_that_the_cpu_can_run(self, choose, present, avx2, avx512, amd, expected):
        assert choose(present, avx2, avx512, amd) == expected

    def test_a_damaged_build_is_named_with_a_remedy(self, monkeypatch, tmp_path):
        monkeypatch.setattr(target, "library_folder", lambda: str(tmp_path))
        monkeypatch.setattr(target, "runnable_builds", lambda: target.X86_BUILDS[:1])
        monkeypatch.delenv("FASTREG_KERNELS", raising=False)
        (tmp_path / target.X86_BUILDS[0].file_name).touch()
        with pytest.raises(OSError, match="Install fastreg again"):
            target.built_library.__wrapped__()

    def test_a_build_may_be_named(self, choose):
        assert choose(self.ALL, True, True, False, " AVX2") == "avx2"

    def test_but_not_one_that_the_cpu_cannot_run(self, choose):
        with pytest.raises(ValueError, match=r"choose among: jit, avx2, avx2-amd\.$"):
            choose(self.ALL, True, False, False, "avx512")


@pytest.mark.parametrize("wrong", [np.zeros((2, 8), "f4"), np.zeros(16), np.zeros((8, 2)).T])
def test_an_array_of_the_wrong_type_does_not_reach_a_kernel(wrong):
    with pytest.raises(TypeError, match="A kernel got"):
        compiled.kernel("merge_two_words")(np.zeros((2, 8)), wrong, 8, 0)


class TestDiskCache:
    @pytest.fixture
    def fetch(self, tmp_path):
        def fetch():
            compiles = []
            assert cached_code(str(tmp_path), "k", lambda: compiles.append(0) or b"code") == b"code"
            return len(compiles)

        return fetch

    @pytest.mark.parametrize(
        "damage", [lambda _: b"", lambda good: good[:-1], lambda good: good[:-1] + b"?"]
    )
    def test_damage_costs_one_compile(self, fetch, tmp_path, damage):
        assert (fetch(), fetch()) == (1, 0)
        path = tmp_path / "fastreg" / "k"
        path.write_bytes(damage(path.read_bytes()))
        assert (fetch(), fetch()) == (1, 0)

    def test_a_full_disk_costs_a_compile_and_leaves_nothing(self, fetch, tmp_path, monkeypatch):
        def fill(path, _):
            path.touch()
            raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(Path, "write_bytes", fill)
        assert (fetch(), fetch()) == (1, 1)
        assert list((tmp_path / "fastreg").iterdir()) == []

    def test_so_does_a_folder_that_cannot_be_made(self, fetch, tmp_path):
        (tmp_path / "fastreg").touch()  # This stops even root.
        assert (fetch(), fetch()) == (1, 1)

    def test_a_user_without_a_home_has_no_cache(self, monkeypatch, tmp_path):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("os.path.expanduser", str)
        assert cached_code("", "k", lambda: b"code") == b"code"
        assert list(tmp_path.iterdir()) == []

    def test_the_jit_recovers_from_truncated_files(self, tmp_path):
        code = """
            from fastreg._backends.cpu import compiled
            sums = np.ones((2, 8))
            compiled.kernel("merge_two_words")(sums, sums.copy(), 8, 0)
            print(sums.sum())
        """
        settings = {"FASTREG_KERNELS": "jit", "NUMBA_CACHE_DIR": str(tmp_path)}
        assert script(code, **settings) == "32.0"
        (path,) = (tmp_path / "fastreg").iterdir()
        path.write_bytes(path.read_bytes()[:100])
        assert script(code, **settings) == "32.0"
