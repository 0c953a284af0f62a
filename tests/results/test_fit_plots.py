"""Each plot shows the data, and the numbers that the fit gives."""

import io

import numpy as np
import pytest
from checks_support import ASSAY, MODELS, columns, small
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.figure import Figure
from pytest import approx
from scipy import stats

import rootstar as rs
from rootstar.numerics.survival import turnbull

DATA = columns(40)


def drawn(plot, **options):
    return plot(ax=Figure().subplots(), **options)


def points(ax):
    return np.vstack([each.get_offsets() for each in ax.collections if isinstance(each, PathCollection)])


def bands(ax):
    return [each.get_paths()[0].vertices for each in ax.collections if isinstance(each, PolyCollection)]


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_a_picture_and_an_envelope(name):
    ax = drawn(small(name).plot, method="profile")
    assert ax.lines or ax.patches
    assert ax.collections and ax.get_xlabel()
    assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()
    ax = drawn(small(name).check(20).plot)
    (envelope,), seen = bands(ax), points(ax)
    assert seen[:, 1].tolist() == approx(sorted(small(name).residuals()))
    limits = np.array([np.sort(envelope[envelope[:, 0] == x, 1])[[0, -1]] for x in seen[:, 0]])
    assert np.mean((limits[:, 0] <= seen[:, 1]) & (seen[:, 1] <= limits[:, 1])) > 0.7


def test_a_dose_response_curve():
    fit = rs.fit("dead ~ log(dose)", ASSAY, "binomial", trials=30)
    ax = drawn(fit.plot, level=0.9)
    assert ax.get_xscale() == "log"
    assert np.array(points(ax)) == approx(np.column_stack([ASSAY["dose"], ASSAY["dead"] / 30]))
    first, (band,) = fit.predict({"dose": 1}, level=0.9).iloc[0], bands(ax)
    assert ax.lines[0].get_ydata()[0] == approx(first["estimate"])
    assert np.unique(band[band[:, 0] == 1, 1]) == approx([first["lower"], first["upper"]], rel=1e-3)


def test_a_control_stays_on_a_logarithmic_axis():
    data = {"dose": [0, 0, 1, 3, 10, 30, 100, 300], "y": [0.1, -0.2, 0.6, 2.2, 5.3, 8.1, 9.2, 10.1]}
    ax = drawn(rs.fit("y ~ log_logistic(dose)", data).plot, method="wald")
    assert ax.get_xscale() == "symlog"
    assert ax.get_xlim()[0] < 0 == points(ax)[:, 0].min()


def test_counts_with_an_exposure_are_shown_as_rates():
    fit = small("poisson")
    ax = drawn(fit.plot)
    assert points(ax)[:, 1].tolist() == approx((DATA["count"] / DATA["w"]).tolist())
    x, y = ax.lines[0].get_data()
    assert y == approx(np.exp(fit.params["Intercept"] + fit.params["x"] * x))


def test_a_mixed_models_band_keeps_to_its_limits_between_the_nodes():
    fit = small("mixed counts")
    (band,), x = bands(ax := drawn(fit.plot)), ax.lines[0].get_xdata()[25]
    assert np.unique(band[band[:, 0] == x, 1]) == approx(fit.predict({"x": x}).iloc[0, 1:].to_numpy(), rel=0.01)


def test_a_test_with_no_failure_shows_its_survivors():
    ax = drawn(rs.fit("t ~ 1", {"t": [5, 6, 7, 8], "e": [0] * 4}, "exponential", event="e").plot)
    assert points(ax)[:, 1].tolist() == approx([5, 6, 7, 8])


def test_group_means():
    ax = drawn(rs.fit("y ~ arm", DATA).plot)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["new", "old"]
    assert ax.lines[0].get_ydata() == approx(DATA.groupby("arm")["y"].mean().to_numpy())


def test_a_weibull_is_straight_on_its_probability_plot():
    fit = rs.fit("time ~ 1", DATA, "weibull", event="failed")
    ax = drawn(fit.plot, method="profile")
    times, heights = ax.lines[0].get_data()
    assert np.log(times) == approx(fit.params["Intercept"] + fit.params["sigma"] * heights, abs=2e-3)
    assert points(ax)[:, 0].tolist() == approx(sorted(DATA["time"][DATA["failed"]]))


def test_kaplan_meier_curves():
    ax, new = drawn(small("cox").plot), DATA[DATA["arm"] == "new"]
    expected = stats.ecdf(stats.CensoredData.right_censored(new["time"], ~new["failed"])).sf
    times, left = ax.lines[0].get_data()
    assert left == approx(expected.evaluate(times))
    fit = rs.fit("time ~ arm", DATA, "cox", event="failed")
    times, left = next(line for line in drawn(fit.plot).lines if line.get_linestyle() == "--").get_data()
    assert left[60] == approx(fit.infer(rs.survival_at(times[60], {"arm": "new"})).estimate, rel=1e-4)


def test_inspections_pool_their_violators():
    """Of units seen once, 2 of 4 had failed by time 1, 1 of 4 by time 2, and 3 of 4 by time 3."""
    lower, upper = np.array([[0, 1, 0, 2, 0, 3], [1, np.inf, 2, np.inf, 3, np.inf]])
    times, left = turnbull(lower, upper, np.array([2.0, 2, 1, 3, 3, 1]), np.zeros(6))
    assert (times.tolist(), left.tolist()) == ([1, 3], approx([5 / 8, 1 / 4], abs=1e-4))


def test_a_forest_plot_has_the_prediction_interval():
    data = DATA.assign(study=DATA["study"].mask(DATA.index == 0))
    fit = rs.fit("study ~ 1", data, variances="v")
    ax = drawn(fit.plot, labels=[f"trial {row}" for row in range(40)])
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels == [*(f"trial {row}" for row in range(1, 40)), "mean", "a new study"]
    new = fit.predict(interval="prediction").iloc[0]
    assert ax.collections[-1].get_segments()[0][:, 0] == approx([new["lower"], new["upper"]])
    assert sorted(set(ax.patches[0].get_xy()[:, 0]))[::2] == approx(list(fit.infer("Intercept").interval()))


def test_x_chooses_among_several_columns():
    fit = rs.fit("y ~ x + flood", DATA)
    assert drawn(fit.plot).get_xlabel() == "fitted mean"
    ax = drawn(fit.plot, x="flood")
    x, y = ax.lines[0].get_data()
    assert y == approx(fit.predict({"x": DATA["x"].mean(), "flood": x})["estimate"].to_numpy())
    assert f"x = {DATA['x'].mean():.4g}" in ax.get_title()


def test_names_are_not_read_as_mathematics():
    data = {"$a^{$": DATA["x"], "y": DATA["y"], "g": np.where(DATA["arm"] == "new", "_a", r"$\b$")}
    ax = drawn(rs.fit("y ~ `$a^{$` + g", data).plot)
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert len(ax.get_legend().get_texts()) == 2


@pytest.mark.parametrize("options", [{"x": "dose"}, {"level": 95}, {"labels": ["a"]}, {"method": "best"}])
def test_bad_options_are_refused(options):
    with pytest.raises(rs.InputError):
        drawn(small("normal").plot, **options)
