"""Tests, comparisons, predictions and power from the command line are the library's."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import rootstar as rs
from rootstar.cli import main

ASSAY = pd.DataFrame(
    {"dose": [1, 2, 4, 8] * 3, "drug": sorted("abc" * 4), "dead": [1, 3, 6, 9, 2, 6, 8, 10, 0, 2, 4, 7]}
)
MODEL = 'assay.csv "dead ~ drug + log(dose)" --family binomial --trials 10'
FIT = rs.fit("dead ~ drug + log(dose)", ASSAY, "binomial", trials=10)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ASSAY.to_csv("assay.csv", index=False)
    Path("new.csv").write_text("drug,dose\nb,3\nc,5\n")

    def run(command, status=0):
        assert main(shlex.split(command)) == status
        return capsys.readouterr()[status // 2]

    return run


def dose(drug, mean=0.5):
    return rs.effective_dose(mean, "dose", {"drug": drug})


def means(*places):
    return FIT.summary(interests=[rs.mean_at({"drug": drug, "dose": dose}) for drug, dose in places]).table


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("anova", lambda: FIT.anova().table),
        ("test --hypothesis drug --method wald", lambda: FIT.test("drug", "wald").table),
        ('test --against "dead ~ log(dose)"', lambda: FIT.test("drug").table),
        (
            'test --hypothesis drug[T.b] --hypothesis "log(dose) = 2"',
            lambda: FIT.test(["drug[T.b]", "log(dose) - 2"]).table,
        ),
        ("test --hypothesis drug --size --replicates 200", lambda: FIT.test("drug").size(replicates=200).table),
        ("pairwise drug --control a --exponentiate", lambda: FIT.pairwise("drug", "a", exponentiate=True).table),
        ("pairwise drug --separate", lambda: FIT.pairwise("drug", simultaneous=False).table),
        ("infer --exponentiate --simultaneous", lambda: FIT.summary(exponentiate=True, simultaneous=True).table),
        (
            "infer --effective-dose 0.5 dose --effective-dose 0.9 dose --where drug=a --where drug=c",
            lambda: FIT.summary(interests=[dose("a"), dose("c"), dose("a", 0.9), dose("c", 0.9)]).table,
        ),
        ("infer --mean --where drug=a dose=1 --where drug=b dose=2", lambda: means(("a", 1), ("b", 2))),
        ("infer --mean --where drug=a --where dose=1 --where dose=2", lambda: means(("a", 1), ("a", 2))),
        ("infer --effective-dose 0.5 dose --ratio drug a b", lambda: FIT.infer(dose("a") / dose("b")).compare().table),
        (
            "infer --difference drug b c --number-needed drug b c",
            lambda: FIT.summary(interests=[d := rs.difference("drug", "b", "c"), 1 / d]).table,
        ),
        ("predict --rows new.csv", lambda: FIT.predict(pd.read_csv("new.csv"))),
        (
            "predict --where drug=b dose=3 --interval prediction --new-trials 20",
            lambda: FIT.predict({"drug": "b", "dose": 3}, "prediction", trials=20),
        ),
        (
            "power --interest drug[T.b] --values 0,1 --side lower --replicates 200 --plot power.svg",
            lambda: FIT.infer("drug[T.b]").power(values=[0, 1], alternative="greater", replicates=200).table,
        ),
    ],
)
def test_text_json_and_csv(run, command, expected):
    name, _, flags = command.partition(" ")
    numbers = expected().select_dtypes("number")
    assert run(f"{name} {MODEL} {flags}").strip()
    assert json.loads(run(f"{name} {MODEL} {flags} --json --csv table.csv"))
    saved = pd.read_csv("table.csv")[numbers.columns]
    assert saved.to_numpy() == approx(numbers.to_numpy(), rel=1e-5, nan_ok=True)
    assert Path("power.svg").exists() == ("--plot" in flags)


def test_random_effects_are_the_shrunken_means(run):
    rows = json.loads(run('effects assay.csv "dead ~ 1 + (1 | dose)" --json'))["table"]
    fit, means = rs.fit("dead ~ 1 + (1 | dose)", ASSAY), ASSAY.groupby("dose")["dead"].mean()
    share = 1 / (1 + fit.params["sigma"] ** 2 / (3 * fit.params["sd_dose"] ** 2))
    assert [row["estimate"] for row in rows] == approx((share * (means - means.mean())).tolist())
    assert fit.random_effects.to_dict("records") == rows


def test_several_interests_take_a_name_each(run):
    facts = json.loads(run(f"infer {MODEL} --interest drug[T.b] --interest drug[T.c] --name B --name C --json"))
    assert facts["interests"]["C"]["estimate"] == approx(FIT.params["drug[T.c]"])


def test_power_of_a_planned_joint_test_over_a_grid(run):
    truth = "Intercept=0 drug[T.b]=0 drug[T.c]=0,3 sigma=1"
    rows = json.loads(run(f'power assay.csv "~ drug" --hypothesis drug --at {truth} --replicates 2000 --json'))["table"]
    assert [row["power"] for row in rows] == approx([0.05, 0.97], abs=0.025)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("test", "--hypothesis or --against"),
        ("test --hypothesis drugs", "The terms are 'drug', 'log(dose)'"),
        ("coverage --interest Intercept --interest drug[T.b]", "takes one interest"),
        ("infer --interest Intercept --interest drug[T.b] --name A", "one --name for each"),
        ("predict --where drug=a dos=1", "'dos'"),
        ("predict --rows new.csv --csv new.csv", "would replace"),
        ("power --hypothesis drug --value 1", "takes no interest"),
    ],
)
def test_refusals(run, command, words):
    name, _, flags = command.partition(" ")
    assert words in run(f"{name} {MODEL} {flags}", 2)
