"""A round of cases, in which every size comes up, and the lists that they are drawn from."""

import inspect

import pytest

import fastreg
from fastreg._backends.cpu import tuning
from tests.conformance import cases, judging, manual, sizes
from tests.conformance.calls import EXCUSED, FUNCTIONS
from tests.conformance.kinds import KINDS
from tests.conformance.sweep import assert_sound

SAMPLE, PARTS = range(len(cases.SIZES)), 40


@pytest.mark.parametrize("part", range(PARTS))
def test_every_kind_gives_what_the_plain_array_gives(part):
    assert_sound(SAMPLE[part::PARTS])


@pytest.mark.parametrize(
    ("seed", "kind", "shape", "is_weighted", "feature_map"),
    [
        pytest.param(
            3, "Arrow, with levels", (302, 300, 1), False, "nystroem", id="many landmarks"
        ),
        pytest.param(4719, "CSR of f4", (1, 22, 5), True, None, id="one weighted row"),
    ],
)
def test_the_reference_has_the_digits_that_it_asks_for(seed, kind, shape, is_weighted, feature_map):
    call = seed, "fit, by default", kind, shape, "blas", 1, is_weighted, True
    assert judging.faults_of(cases.Case(*call, None, feature_map, None)) == []


def test_the_sample_has_every_function_and_kind():
    drawn = [cases.draw(seed) for seed in SAMPLE]
    assert {case.function for case in drawn} == set(FUNCTIONS)
    assert {case.kind for case in drawn} == set(KINDS)


def test_every_public_name_gives_numbers_or_is_excused():
    public = {f"jit.{name}" for name in fastreg.jit.__all__} | {*fastreg.__all__}
    public |= {f"sklearn.{name}" for name in fastreg.sklearn.__all__}
    for name in {*fastreg.__all__} - {*EXCUSED}:
        if inspect.isclass(kind := getattr(fastreg, name)):
            public |= {f"{name}.{own}" for own in judging.public_members(kind)}

    reached = {"load"}  # It is the other half of `save`.
    for function in FUNCTIONS:
        for seed in range(4):  # Some draw a penalty, which some methods refuse.
            case = cases.Case(
                seed, function, "C", (60, 5, 1), "blas", 1, False, True, None, None, None
            )
            outcomes = judging.outcomes(case, cases.make(case)[1])
            for path, (value, _) in outcomes.items():
                if not isinstance(value, Exception):
                    owner = f"{outcomes[path[:-1]][0].__name__}." if path[1:] else ""
                    reached |= {owner + path[-1].split(",")[0], getattr(value, "__name__", "")}

    assert {name for name in public - reached if name.split(".")[-1] not in EXCUSED} == set()
    assert {*EXCUSED} <= {name.split(".")[-1] for name in public}


def test_the_manual_has_the_table_of_these_lists():
    assert manual.table() in manual.PAGE.read_text("utf-8"), "python -m tests.conformance.manual"


def test_a_new_threshold_joins_by_itself(monkeypatch):
    assert sizes.Size("features", 778) not in sizes.all_sizes()
    monkeypatch.setattr(tuning, "NEW_CROSSOVER", 777, raising=False)
    assert {sizes.Size(own, 778) for own in ("features", "rows")} <= {*sizes.all_sizes()}
