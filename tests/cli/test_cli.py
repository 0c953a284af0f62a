"""The command line gives the library's answers, as text, JSON and CSV, and refuses with status 2."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rootstar as rs
from rootstar.cli import main
from rootstar.models.families import FAMILIES

ASSAY = "dose,animals,dead\n1,6,0\n2,6,1\n4,6,2\n8,6,5\n16,6,6\n"
MODEL = 'assay.csv "dead ~ log(dose)" --family binomial --trials animals'
LD50 = f"{MODEL} --effective-dose 0.5 dose"


@pytest.fixture(autouse=True)
def assay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("assay.csv").write_text(ASSAY)
    return rs.fit("dead ~ log(dose)", pd.read_csv("assay.csv"), "binomial", trials="animals")


@pytest.fixture
def run(capsys):
    def run(command):
        status, printed = main(shlex.split(command)), capsys.readouterr()
        assert (status, printed.err) == (0, "")
        return printed.out

    return run


@pytest.fixture
def facts(run):
    return lambda command: json.loads(run(f"{command} --json"), parse_constant=pytest.fail)


@pytest.fixture
def study():
    """A response for every family, also saved as study.csv."""
    rng, x = np.random.default_rng(3), np.linspace(0.5, 3, 24)
    size = np.exp(0.5 * x + rng.normal(0, 0.4, 24))
    columns = {
        "x": x,
        "group": np.tile(list("abcdef"), 4),
        "y": 1 + x + rng.normal(0, 0.6, 24) + np.tile(rng.normal(0, 1, 6), 4),
        "size": size,
        "share": size / (size + 3),
        "count": rng.poisson(size**2),
        "wins": rng.binomial(20, size / (size + 3)),
        "n": 20,
        "w": rng.integers(1, 4, 24),
        "seen": (size < 4).astype(int),
        "time": size.clip(max=4),
        "after": size.round(1) + 0.5,
    }
    pd.DataFrame(columns).to_csv("study.csv", index=False)
    return pd.read_csv("study.csv")


def ends(limits):
    return [float(limits["lower"]), float(limits["upper"])]


def close(limits):
    return pytest.approx([limits.lower, limits.upper], rel=1e-6)


RESPONSES = {
    "binomial": ("wins", {"trials": "n"}),
    "beta_binomial": ("wins", {"trials": "n"}),
    "poisson": ("count", {}),
    "negative_binomial": ("count", {}),
    "beta": ("share", {}),
    "student_t": ("size", {"df": 4}),
    "huber": ("size", {"tuning": 2}),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_the_librarys_limits(family, study, facts):
    response, options = RESPONSES.get(family, ("size", {}))
    flags = " ".join(f"--{name} {value}" for name, value in options.items())
    answer = facts(f'infer study.csv "{response} ~ x" --family {family} {flags} --interest x --method auto')
    slope = rs.fit(f"{response} ~ x", study, family, **options).infer("x")
    assert (answer["nobs"], answer["estimate"]) == (24, pytest.approx(slope.estimate))
    assert ends(answer["intervals"]["auto"]) == close(slope.interval())


@pytest.mark.parametrize(
    ("formula", "flags", "options", "interest"),
    [
        ("wins ~ x", "--family binomial --trials 20 --link probit", {"trials": 20, "link": "probit"}, "x"),
        ("count ~ x", "--family poisson --offset -log(w)", {"offset": "-log(w)"}, "x"),
        ("y ~ x", "--family normal --weights 1/w", {"weights": "1/w"}, "x"),
        ("y ~ x", "--family normal --frequencies w", {"frequencies": "w"}, "x"),
        ("time ~ x", "--family weibull --event seen", {"event": "seen"}, "sigma"),
        (
            "time ~ x",
            "--family weibull --event seen --censoring failures",
            {"event": "seen", "censoring": "failures"},
            "x",
        ),
        ("size ~ x", "--family lognormal --upper after", {"upper": "after"}, "x"),
        ("size ~ a * x**b", "--family gamma --start a=1 b=1", {"start": {"a": 1, "b": 1}}, "b"),
        (
            "size ~ a * x**b",
            "--family normal --start a=1 --start b=0.5 --bounds b=:0.9",
            {"start": {"a": 1, "b": 0.5}, "bounds": {"b": (None, 0.9)}},
            "b",
        ),
        ("size ~ x", "--family normal --start g=1 --variance x**g", {"start": {"g": 1}, "variance": "x**g"}, "g"),
        ("y ~ x + (1 | group)", "--family normal", {}, "sd_group"),
        ("count ~ x + (1 | group)", "--family poisson", {}, "x"),
        ("y ~ 1", "--family normal --variances share", {"variances": "share"}, "tau"),
        ("y ~ x", "--family normal --correlation ar1", {"correlation": "ar1"}, "rho"),
    ],
)
def test_every_model_option_reaches_the_fit(formula, flags, options, interest, study, facts):
    answer = facts(f'infer study.csv "{formula}" {flags} --interest {interest} --method auto')
    expected = rs.fit(formula, study, flags.split()[1], **options).infer(interest).interval()
    assert ends(answer["intervals"]["auto"]) == close(expected)


@pytest.mark.parametrize(
    ("flags", "interest"),
    [
        ("--mean --where x=2 group=b", rs.mean_at({"x": 2, "group": "b"})),
        ("--quantile 0.1 --where x=2 --where group=b", rs.quantile_at(0.1, {"x": 2, "group": "b"})),
        ("--survival 3 --where x=2 group=b", rs.survival_at(3, {"x": 2, "group": "b"})),
        ("--effective-dose 3 x --where group=b", rs.effective_dose(3, "x", {"group": "b"})),
        ("--interest -Intercept/x", "-Intercept / x"),
    ],
)
def test_every_way_to_name_the_interest(flags, interest, study, facts):
    answer = facts(f'infer study.csv "size ~ x + group" --family lognormal {flags} --method auto')
    assert ends(answer["intervals"]["auto"]) == close(
        rs.fit("size ~ x + group", study, "lognormal").infer(interest).interval()
    )


def test_a_mean_gets_students_limits_and_test(study, facts):
    answer = facts('infer study.csv "y ~ 1" --interest Intercept --level 0.9 --side lower --value -1e-1')
    exact, auto = stats.ttest_1samp(study.y, -0.1, alternative="greater"), answer["intervals"]["auto"]
    assert (answer["level"], answer["tested_value"], auto["method"]) == (0.9, -0.1, "exact")
    assert auto["pieces"] == [[pytest.approx(exact.confidence_interval(0.9).low), "inf"]]
    assert auto["pvalue"] == pytest.approx(exact.pvalue, rel=1e-6, abs=0)


def test_text_and_csv_hold_the_same_limits(assay, run):
    text, ld50 = run(f"infer {LD50} --csv limits.csv"), assay.infer(rs.effective_dose(0.5, "dose"))
    assert text == f"{ld50.compare()}\n"
    table = pd.read_csv("limits.csv", index_col=0)
    assert list(table.index) == ["wald", "profile", "rstar", "auto"]
    for method, row in table.iterrows():
        assert ends(row) == close(ld50.interval(method=method))


def test_no_interest_means_every_parameter(assay, facts):
    parameters = facts(f"infer {MODEL} --method profile --csv all.csv")["parameters"]
    assert list(parameters) == list(pd.read_csv("all.csv", index_col=0).index) == ["Intercept", "log(dose)"]
    for name, row in parameters.items():
        assert ends(row) == close(assay.infer(name).interval(method="profile"))


def test_continuity(facts):
    answer = facts('infer assay.csv "dead ~ dose" --family binomial --trials 6 --interest dose --continuity')
    slope = rs.fit("dead ~ dose", pd.read_csv("assay.csv"), "binomial", trials=6).infer("dose")
    assert ends(answer["intervals"]["auto"]) == close(slope.interval(continuity=True))


def test_infinities_are_text_and_absent_methods_say_why(facts):
    Path("apart.csv").write_text("x,y\n1,1\n2,1\n3,1\n4,0\n5,0\n6,0\n")
    answer = facts('infer apart.csv "y ~ x" --family binomial --interest x')
    assert (answer["estimate"], answer["standard_error"]) == ("-inf", None)
    assert answer["intervals"]["auto"]["lower"] == "-inf"
    assert answer["unavailable"].keys() == {"wald", "rstar"}


def test_a_ratio_may_have_two_rays(facts):
    Path("level.csv").write_text("x,y\n-2,5.1\n-1,4.2\n0,5.6\n1,4.6\n2,5.3\n")
    auto = facts('infer level.csv "y ~ x" --interest -Intercept/x')["intervals"]["auto"]
    (first, left), (right, last) = auto["pieces"]
    assert (first, last) == (auto["lower"], auto["upper"]) == ("-inf", "inf")
    assert left < 0 < right


def test_file_options(facts):
    Path("local.csv").write_bytes("a;b\nč;y\n1,000;2,500\n2,000;4,500\n3,000;3,500\n".encode("cp1250"))
    answer = facts('infer local.csv "y ~ č" --encoding cp1250 --decimal , --header-line 2 --interest č')
    assert answer["estimate"] == pytest.approx(0.5)


def test_a_worksheet_is_chosen_by_name_or_number(facts):
    pytest.importorskip("python_calamine")
    with pd.ExcelWriter("book.xlsx") as book:
        for sheet, scale in (("first", 1), ("second", 10)):
            pd.DataFrame({"x": [1, 2, 3], "y": np.multiply([2.5, 4.5, 3.5], scale)}).to_excel(
                book, sheet_name=sheet, index=False
            )
    for sheet in ("second", 2):
        assert facts(f'infer book.xlsx "y ~ x" --sheet {sheet} --interest x')["estimate"] == pytest.approx(5)


def test_sensitivity(assay, facts):
    command = f'sensitivity {MODEL} --interest "log(dose)" --prior flat --prior "log(dose)=normal(0, 2)" --value 2'
    rows = facts(f"{command} --csv priors.csv")["table"]
    posterior = assay.infer("log(dose)").posterior({"log(dose)": stats.norm(0, 2)})
    assert [row["prior"] for row in rows] == ["frequentist", "flat", "log(dose)=normal(0, 2)"]
    assert ends(rows[2]) == pytest.approx(posterior.ppf([0.025, 0.975]), rel=0.01)
    assert rows[2]["probability"] == pytest.approx(posterior.sf(2), abs=0.005)
    assert list(pd.read_csv("priors.csv")["median"]) == pytest.approx([row["median"] for row in rows])


def test_sensitivity_with_coverage(assay, facts):
    rows = facts(f'sensitivity {MODEL} --interest "log(dose)" --prior flat --coverage --replicates 20 --seed 4')[
        "table"
    ]
    expected = assay.infer("log(dose)").coverage("auto", {"flat": "flat"}, replicates=20, rng=4).table
    assert [row["coverage"] for row in rows] == list(expected["coverage"])


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--seed 7 --level 0.8 --side upper", {"rng": 7, "level": 0.8, "side": "upper"}),
        ('--at "log(dose)=2" --method rstar', {"at": {"log(dose)": 2}, "methods": ["rstar"]}),
        ("--values 3,6", {"values": [3, 6]}),
        ("--prior flat --posterior-method rstar", {"priors": {"flat": "flat"}, "posterior_method": "rstar"}),
    ],
)
def test_coverage(flags, options, assay, facts):
    rows = facts(f"coverage {LD50} --replicates 200 {flags} --csv rates.csv")["table"]
    expected = assay.infer(rs.effective_dose(0.5, "dose")).coverage(replicates=200, **options).table
    for column in ("coverage", "too_high", "unanswered", "truth"):
        assert [row[column] for row in rows] == pytest.approx(list(expected[column]))
        assert list(pd.read_csv("rates.csv")[column]) == pytest.approx(list(expected[column]))


def test_coverage_of_a_design_with_no_responses(facts):
    Path("design.csv").write_text("x,animals\n0,4\n1,4\n2,4\n")
    model = 'design.csv "~ x" --family binomial --trials animals --at Intercept=-1 x=1'
    (row,) = facts(f"coverage {model} --interest x --method auto")["table"]
    plan = rs.plan("~ x", {"x": [0, 1, 2]}, "binomial", trials=4, at={"Intercept": -1, "x": 1})
    assert (row["truth"], row["exact"]) == (pytest.approx(1), True)
    assert row["coverage"] == pytest.approx(plan.infer("x").coverage().table.loc["auto", "coverage"])


@pytest.mark.parametrize(("stop", "value"), [("failures", 4), ("time", 1)])
def test_coverage_of_a_planned_life_test(stop, value, facts):
    Path("units.csv").write_text("x\n" + "0\n1\n" * 4)
    model = f'units.csv "~ 1" --family weibull --at Intercept=0 sigma=0.5 --stop-{stop} {value}'
    answer = facts(f"coverage {model} --quantile 0.1 --name B10 --replicates 100")
    plan = rs.plan("~ 1", 8, "weibull", at={"Intercept": 0, "sigma": 0.5}, **{f"stop_{stop}": value})
    expected = plan.infer(rs.quantile_at(0.1)).coverage(replicates=100).table["too_high"]
    assert answer["interest"] == "B10"
    assert {row["procedure"]: row["too_high"] for row in answer["table"]} == expected.to_dict()


def test_draws_recover_a_normal_likelihood(facts, run):
    # A likelihood N(1, 1) under a prior N(0, 3) has the posterior N(0.9, sqrt(0.9)).
    mu, other = np.random.default_rng(0).normal([0.9, 0], [0.9**0.5, 1], (1000, 2)).T
    stored = -((mu - 1) ** 2 + other**2) / 2
    pd.DataFrame({"mu": mu, "other": other, "stored": stored}).to_csv("draws.csv", index=False)
    command = 'draws draws.csv --interest mu --prior "mu=normal(0, 3)" --nuisance other --log-likelihood stored'
    answer = facts(f"{command} --level 0.9 --value 0 --csv curve.csv")
    assert answer["intervals"]["auto"]["pvalue"] == pytest.approx(2 * stats.norm.sf(1), abs=0.005)
    assert answer["nuisance"] == ["other"]
    assert ends(answer["likelihoods"]["profile"]) == pytest.approx(stats.norm(1).interval(0.9), abs=0.01)
    curve = pd.read_csv("curve.csv")
    assert list(curve["loglik"]) == pytest.approx(list(-((curve["value"] - 1) ** 2) / 2), abs=0.02)
    assert "95% limits for mu" in run(command)


def test_the_report_shows_the_command_that_made_it(run):
    command = f"report {LD50} --prior flat --replicates 20 --level 0.9 --output page.html"
    assert "page.html" in run(command)
    page = Path("page.html").read_text(encoding="utf-8")
    assert "rootstar report assay.csv &#39;dead ~ log(dose)&#39; --family binomial" in page
    assert "90% confidence limits" in page


def test_demo(run, facts):
    answer = facts("demo")
    assert answer["nobs"] == 77
    assert ends(answer["intervals"]["auto"]) == pytest.approx([-0.0587, 0.0005], abs=1e-4)
    assert [row["upper"] < 0 for row in answer["priors"]] == [False, True, False, False]
    assert "They include 0" in run("demo")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ('infer absent.csv "y ~ x"', "absent.csv"),
        ('infer assay.csv "dead ~ doze"', "doze"),
        ('infer assay.csv "dead ~ dose" --family binomal', "binomal"),
        ('infer assay.csv "dead ~ dose" --family binomial', "trials"),
        ('infer assay.csv "dead ~ dose" --event animals', "event"),
        (f"infer {MODEL} --interest slope", "slope"),
        (f"infer {MODEL} --where dose=2", "--mean"),
        (f"infer {MODEL} --side lower", "--interest"),
        (f"infer {MODEL} --effective-dose 50 dose", "0.5"),
        (f"infer {LD50} --level 95", "0.95"),
        (f"infer {LD50} --method best", "best"),
        (f"infer {LD50} --json --csv absent/limits.csv", "limits.csv"),
        (f"sensitivity {MODEL}", "--interest"),
        (f"sensitivity {LD50} --prior Intercept=gaussian(0)", "gaussian"),
        (f"coverage {LD50} --replicates 0", "replicates"),
        (f"coverage {LD50} --at slope=1", "slope"),
        (f"coverage {LD50} --stop-time 5", "planned"),
        (f"sensitivity {MODEL}", "--interest"),
        ("draws assay.csv --interest mu --prior flat", "mu"),
    ],
)
def test_a_refusal_has_status_2_and_names_its_cause(command, cause, capsys):
    assert main(shlex.split(command)) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.startswith("rootstar: ")
    assert cause in printed.err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "command"),
        (f"infer {MODEL} --start a", "NAME=VALUE"),
        (f"infer {MODEL} --start a=one", "NAME=NUMBER"),
        (f"infer {MODEL} --bounds a=0", "LOW:HIGH"),
        (f"power {LD50} --plot power.txt", ".png"),
        (f"coverage {LD50} --values 1;2", "commas"),
        ("draws draws.csv --interest mu", "--prior"),
    ],
)
def test_a_malformed_command_has_status_2(command, cause, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(shlex.split(command))
    assert cause in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("command", ["demo", "infer", "sensitivity", "coverage", "report", "draws"])
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: rootstar {command}")


def test_a_real_process_reads_standard_input(assay):
    command = [sys.executable, "-m", "rootstar", "infer", "-", *shlex.split(LD50)[1:], "--json"]
    done = subprocess.run(command, input=ASSAY, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert ends(json.loads(done.stdout)["intervals"]["auto"]) == close(
        assay.infer(rs.effective_dose(0.5, "dose")).interval()
    )
    refused = subprocess.run(command, input="", capture_output=True, text=True, timeout=60)
    assert (refused.returncode, refused.stdout) == (2, "")
