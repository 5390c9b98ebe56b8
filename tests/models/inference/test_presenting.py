"""Summaries side by side, and their plots."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastreg

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(1200, 3)), columns=["a", "$b_", "c"])
Y = pd.DataFrame(RNG.normal(size=(1200, 2)), columns=["_u", "$v_"])
LINE = fastreg.fit([0, 1, 2, 3], [0, 1, 1, 3])


def summary_of(x=X, y=Y["_u"], **options):
    return fastreg.fit(x, y, **options).summary()


class TestCompare:
    @pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
    def test_the_table(self, library):
        x, y = pd.DataFrame({"dose": [0, 1, 2, 3]}), [0, 1e5, 1e5, 3e5]
        robust = fastreg.fit(x, y).summary(x, y, cov="HC3")
        table = fastreg.compare([LINE.summary(), robust], library=library)
        table = table.reset_index() if library == "pandas" else table.to_pandas()
        assert table.columns.tolist() == ["name", "(1)", "(2)"]
        assert table.to_numpy().tolist() == [
            ["intercept", "-0.1000 (0.4950)", "-10000 (38551)"],
            ["x0", "0.9000 (0.2646)", ""],
            ["dose", "", "90000 (42523)"],
            ["rows", "4", "4"],
            ["R2", "0.8526", "0.8526"],
            ["errors", "classical", "HC3"],
        ]

    def test_absorbed_effects(self):
        fields = (plain := summary_of())._fields
        statistics = fields.statistics | {"r2_within": np.array([0.25])}
        within = fastreg.Summary._of(fields._replace(absorbed=("firm",), statistics=statistics))
        table = fastreg.compare([plain, within])
        assert table.loc["firm effects"].tolist() == ["no", "yes"]
        assert table.loc["within R2"].tolist() == ["-", "0.2500"]
        assert "Absorbed effects: firm." in repr(within)
        assert "within R2 0.25" in repr(within)

    def test_each_target_has_a_column(self):
        table = fastreg.compare({"both": summary_of(y=Y), 2: summary_of(y=Y[["$v_"]])})
        assert table.columns.tolist() == ["both _u", "both $v_", "2"]
        assert table["both $v_"].tolist() == table["2"].tolist() != table["both _u"].tolist()

    def test_names_that_clash_lose_nothing(self):
        clashing = summary_of(X.set_axis(["intercept", "rows", "R2"], axis=1))
        table = fastreg.compare({"name": clashing}, library="polars")
        assert table["name_"].to_list()[:5] == ["intercept", "intercept", "rows", "R2", "rows"]
        assert table["name"].to_list() == fastreg.compare([summary_of()])["(1)"].tolist()

    def test_what_has_no_error(self):
        table = fastreg.compare([summary_of(X.assign(d=X["c"])), summary_of(alpha=1)])
        assert table.loc["c", "(1)"] == "not identified"
        assert table.loc["c", "(2)"].endswith(" (-)")

    @pytest.mark.parametrize(
        ("given", "error", "message"),
        [
            ([LINE.summary(), LINE], TypeError, r"Model \(2\) is of type LinearFit"),
            (LINE, TypeError, r"what summary\(\) returns"),
            ([], ValueError, "empty"),
            ({1: LINE.summary(), "1": LINE.summary()}, ValueError, "the title '1'"),
        ],
    )
    def test_bad_input(self, given, error, message):
        with pytest.raises(error, match=message):
            fastreg.compare(given)


class TestPlot:
    @pytest.fixture
    def ax(self):
        return Figure().subplots()

    @pytest.mark.parametrize(("names", "places"), [(None, [1, 2, 3]), (["c", "intercept"], [3, 0])])
    def test_points_and_bars_are_those_of_the_summary(self, ax, names, places):
        summary = summary_of(y=Y)
        assert summary.plot(names, ax) is ax
        assert [own.get_text() for own in ax.get_xticklabels()] == [
            summary.names[at] for at in places
        ]
        assert [own.get_text() for own in ax.get_legend().get_texts()] == list(Y)
        for target, (points, _, (bars,)) in zip(range(2), ax.containers, strict=True):
            assert_allclose(points.get_ydata().astype(float), summary.params[places, target])
            ends = np.array(bars.get_segments())[:, :, 1]
            assert_allclose(ends, summary.conf_int()[places, target])

    def test_names_are_not_read_as_mathematics(self, ax):
        summary_of(X.add_suffix("$"), Y.add_suffix("$")).plot(ax=ax).figure.draw_without_rendering()
        assert ax.get_xticklabels()[1].get_text() == "$b_$"

    def test_what_is_not_identified_leaves_a_gap(self, ax):
        points = summary_of(X.assign(d=X["c"])).plot(ax=ax).containers[0][0]
        assert np.isnan(points.get_ydata().astype(float)).tolist() == [False, False, True, True]

    def test_ridge_has_only_points_and_many_names_are_thinned(self, ax, rng):
        summary = summary_of(rng.normal(size=(1200, 90)), alpha=1)
        points = summary.plot(ax=ax).containers[0][0]
        assert_allclose(points.get_ydata().astype(float), summary.params[1:])
        assert [own.get_text() for own in ax.get_xticklabels()] == list(summary.names[1::3])

    def test_bad_input(self, ax):
        with pytest.raises(ValueError, match="'z', which is not a parameter"):
            summary_of().plot("z", ax)
        with pytest.raises(ValueError, match="empty"):
            summary_of().plot([], ax)
        with pytest.raises(TypeError, match="as ax="):
            summary_of().plot(ax)
