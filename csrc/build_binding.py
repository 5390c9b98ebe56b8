"""The cffi extension module `_fastreg_c`, which setup.py builds.

It is a top-level module, so that it is still found from inside a clone, where the source folder
hides the installed package.
"""

import re
import sys
from pathlib import Path

import cffi

_SOURCES = Path("csrc")

# Headers are included by name alone, because `get_include` has them all in one folder.
_FILES = sorted(path for path in _SOURCES.rglob("*.[ch]") if "tests" not in path.parts)

# A small call takes a few microseconds, which is what it would cost to fill structs from Python.
_FLAT_FIT = """
fastreg_report fastreg_fit_flat(
    const fastreg_host *host, int64_t count, const void *x, fastreg_type x_type, int64_t n,
    int64_t x_down, int64_t x_across, const void *y, fastreg_type y_type, int64_t p, int64_t y_down,
    int64_t y_across, const fastreg_matrix *weights, const void *alpha, bool alpha_per_target,
    bool fit_intercept, bool may_refine, double rank_tolerance, void *shift, void *table,
    void *kept, bool *is_aliased, int64_t *rank)
"""
_FLAT_FIT_BODY = """{
    fastreg_rows rows = {count, {x, x_type, n, x_down, x_across}, {y, y_type, p, y_down, y_across},
                         *weights};
    fastreg_options options = {alpha, alpha_per_target, fit_intercept, may_refine, rank_tolerance};
    if (!table) return fastreg_sum_few_rows(host, &rows, kept);
    if (!rank) return fastreg_fit_and_keep(host, &rows, &options, shift, table, kept);
    return fastreg_fit_any_rank(host, &rows, kept, &options, shift, table, is_aliased, rank);
}"""
_CHUNK = "const void *{0}_gram, const void *{0}_shift, const void *{0}_errors, double {0}_unit"
_FLAT_MERGE = f"""
double fastreg_merge_flat(int64_t n, int64_t width, {_CHUNK.format("a")}, {_CHUNK.format("b")},
    bool forgets, void *gram, void *shift, void *error_scale)
"""
_FLAT_MERGE_BODY = """{
    fastreg_chunk chunks[] = {{a_gram, a_shift, a_errors, a_unit},
                              {b_gram, b_shift, b_errors, b_unit}};
    return fastreg_merge(n, width, chunks, forgets, gram, shift, error_scale);
}"""
_FLAT_REWEIGHT = f"""
void fastreg_reweight_flat(int64_t n, int64_t width, {_CHUNK.format("a")}, double factor,
    void *gram, void *error_scale)
"""
_FLAT_REWEIGHT_BODY = """{
    fastreg_chunk chunk = {a_gram, a_shift, a_errors, a_unit};
    fastreg_reweight(n, width, &chunk, factor, gram, error_scale);
}"""
_FLAT_SOLVE = f"""
fastreg_report fastreg_solve_flat(const fastreg_host *host, int64_t n, int64_t p,
    {_CHUNK.format("a")}, int64_t counted, const void *alpha, bool alpha_per_target,
    bool fit_intercept, double rank_tolerance, void *origin, void *table, bool *is_aliased,
    int64_t *rank)
"""
_FLAT_SOLVE_BODY = """{
    fastreg_chunk sums = {a_gram, a_shift, a_errors, a_unit};
    fastreg_options options = {alpha, alpha_per_target, fit_intercept, false, rank_tolerance};
    return fastreg_solve_any_rank(host, n, p, &sums, counted, &options, origin, table, is_aliased,
                                  rank);
}"""
_FLAT_PREDICT = """
fastreg_status fastreg_predict_flat(
    const fastreg_host *host, const fastreg_frame *scaling, const double *parameters, int64_t n,
    int64_t p, int64_t count, const void *x, fastreg_type type, int64_t down, int64_t across,
    void *out, bool as_float)
"""
_FLAT_PREDICT_BODY = """{
    fastreg_rows rows = {.count = count, .x = {x, type, n, down, across}};
    bool finite = false;
    fastreg_status status =
        fastreg_predict(host, &rows, scaling, parameters, p, out, as_float, &finite);
    return status == FASTREG_OK && !finite ? FASTREG_HARD : status;
}"""
_FLAT = {
    _FLAT_FIT: _FLAT_FIT_BODY,
    _FLAT_MERGE: _FLAT_MERGE_BODY,
    _FLAT_REWEIGHT: _FLAT_REWEIGHT_BODY,
    _FLAT_SOLVE: _FLAT_SOLVE_BODY,
    _FLAT_PREDICT: _FLAT_PREDICT_BODY,
}

_EXPORTED = "fastreg.h", "library.h", "tolerances.h", "tuning.h"
_headers = "".join((_SOURCES / name).read_text("utf-8") for name in _EXPORTED)
# cffi parses no floating-point macros, but takes the value of a constant from the compiler.
_headers = re.sub(r"(?m)^#define (\w+) .*$", r"static const double \1;", _headers)

builder = cffi.FFI()
builder.cdef(re.sub(r'(?m)^(#|.*extern "C").*$', "", _headers))
builder.cdef(";".join(_FLAT) + '; extern "Python" int fastreg_check_signals(void);')
builder.set_source(
    "_fastreg_c",
    "".join(f'#include "{name}"\n' for name in _EXPORTED)
    + "".join(f"static {head}{body}" for head, body in _FLAT.items()),
    sources=[str(path) for path in _FILES if path.suffix == ".c"],
    depends=[str(path) for path in _FILES if path.suffix == ".h"],
    include_dirs=sorted({str(path.parent) for path in _FILES}),
    libraries=[] if sys.platform == "win32" else ["m"],
    # Contraction into fused multiply-adds would break double-double arithmetic.
    extra_compile_args=["/std:c11"]
    if sys.platform == "win32"
    else ["-std=c11", "-O3", "-ffp-contract=off", "-fno-math-errno", "-Wall", "-Wextra"],
)
