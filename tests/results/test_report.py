"""The report is one page that needs no network, keeps users' text as text, and fits a phone."""

import base64
import csv
import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from checks_support import columns, small

import rootstar as rs
from rootstar.cli import main

QUICK = {"priors": ["flat"], "replicates": 20}
ASSAY = {"dose": [1, 2, 4, 8, 16], "dead": [0, 1, 3, 5, 6]}
Y = [1.2, 2.9, 2.4, 4.8, 4.1, 6.3]
DATA = columns(40)
SCRIPT = "<script>alert(1)</script>"
SVG = "data:image/svg+xml;base64,"


class Page(HTMLParser):
    """A written report: its tags, their attributes, its visible text, and its pictures as XML."""

    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.attributes, self.text = path.read_text(encoding="utf-8"), set(), [], ""
        self.feed(self.source)
        self.pictures = [
            ElementTree.fromstring(base64.b64decode(address.removeprefix(SVG)))
            for name, address in self.attributes
            if name == "src"
        ]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def written(inference, folder, **options):
    inference.report(folder / "report.html", **QUICK | options)
    return Page(folder / "report.html")


def assay(**changes):
    return rs.fit("dead ~ log(dose)", ASSAY | changes, "binomial", trials=6)


@pytest.fixture(scope="module")
def slope():
    return assay().infer("log(dose)")


@pytest.fixture(scope="module")
def page(slope, tmp_path_factory):
    return written(slope, tmp_path_factory.mktemp("report"))


def test_the_page_holds_the_whole_analysis(slope, page):
    for method in ("wald", "profile", "auto"):
        assert slope.interval(method=method).text in page.text
        assert slope.test(0, method).pvalue_text in page.text
    assert slope.likelihood("modified").interval().text in page.text
    for words in ("Does the prior matter?", "Do the limits cover?", "conditional mid-p", f"rootstar {rs.__version__}"):
        assert words in page.text
    assert "is left out" not in page.text
    assert len(page.pictures) == 6


def test_the_parts_come_in_order_and_priors_only_when_asked(tmp_path):
    data = {"dose": ASSAY["dose"] * 3, "drug": sorted("abc" * 5), "dead": [0, 1, 3, 5, 6, 1, 2, 4, 6, 6, 0, 0, 2, 4, 5]}
    fit = rs.fit("dead ~ drug + log(dose)", data, "binomial", trials=6)
    doses = {f"LD50 <{drug}>": rs.effective_dose(0.5, "dose", at={"drug": drug}) for drug in "ab"}
    page = written(fit, tmp_path, interests=doses, priors=None)
    parts = ["90 units in 15 groups, of which 45", "LD50 <a> is", "LD50 <b> is", "The data and the fit"]
    parts += [fit.infer("log(dose)").interval().text, "Each term is tested", "Pearson's", "be trusted", "Methods, for"]
    assert (places := [page.text.index(part) for part in parts]) == sorted(places)
    assert "prior" not in page.text.lower()
    # Neither dose has a value of no effect.
    assert "Confidence limits for LD50 <a> and LD50 <b> were" in page.text


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("binary", f"40 units, of which {DATA['alive'].sum()} had"),
        ("poisson", "40 observations."),
        ("cox", f"40 units, of which {DATA['failed'].sum()} had the event and {(~DATA['failed']).sum()} were censored"),
        ("meta-analysis", "40 studies"),
        ("conditional", "200 units in 40 groups"),
        ("own distribution", "40 observations."),
    ],
)
def test_units_are_counted_as_their_owner_would(name, sample, tmp_path):
    page = written(small(name), tmp_path, priors=None)
    assert f"Data: {sample}" in page.text
    assert "Does the model fit?" in page.text


def test_a_likelihood_that_cannot_be_checked_is_not_said_to_have_been(tmp_path):
    fit = rs.fit_likelihood(lambda p, y: -((y - p["m"]) ** 2) / 2, DATA["y"].to_numpy(), {"m": 0.0})
    page = written(fit, tmp_path, priors=None)
    assert "The table of checks is left out" in page.text
    assert not any(words in page.text for words in ("examined", "covered the true"))


def test_draws_have_no_report(tmp_path):
    draws = dict(zip("ab", np.random.default_rng(0).normal(size=(2, 4000))))
    with pytest.raises(rs.NotAvailableError, match="compare"):
        rs.from_draws(draws, "a", prior="flat").report(tmp_path / "page.html")


def test_the_code_on_the_page_writes_the_same_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(html.unescape(re.search("<pre>(.*)</pre>", page.source, re.DOTALL)[1]), {"rs": rs, "data": ASSAY})
    assert Page(tmp_path / "report.html").source == page.source


def test_the_code_for_a_nonlinear_mean_fits_the_same_model():
    fit = rs.fit("dead ~ expit(b * log(dose / m))", ASSAY, "binomial", trials=6, start={"b": 1, "m": 3})
    assert eval(fit.call, {"rs": rs, "data": ASSAY}).params == pytest.approx(fit.params)


def test_nothing_comes_from_the_network(page):
    assert not re.search(r"https?:|//\w+\.\w|url\(|@import", re.sub(f'"{re.escape(SVG)}[^"]*"', "", page.source))
    assert all(value.startswith("data:") for name, value in page.attributes if name in ("src", "href"))
    for element in (element for picture in page.pictures for element in picture.iter()):
        assert all(value.startswith("#") for name, value in element.items() if name.endswith("href"))


@pytest.mark.parametrize("name", [SCRIPT, "$x$", '" onload="x', "用量 & {{ 7 }}"])
def test_a_columns_name_stays_text(name, tmp_path):
    inference = rs.fit(f"y ~ `{name}`", {"y": Y, name: np.arange(6)}).infer(name)
    page = written(inference, tmp_path, priors={name: "flat"})
    assert f"Inference for {name}" in page.text
    assert "script" not in page.tags
    assert "onload" not in dict(page.attributes)
    assert len(page.pictures) == 6
    for picture in [page.pictures[0], *page.pictures[3:]]:
        assert any(name in text for text in picture.itertext())


def test_a_level_stays_text_in_the_page(tmp_path):
    fit = rs.fit("y ~ g", {"y": Y, "g": ["0 mg", "=1+1", "<b>x"] * 2})
    page = written(fit.infer("`g[T.=1+1]` - `g[T.<b>x]`"), tmp_path)
    assert "`g[T.=1+1]` - `g[T.<b>x]`" in page.text
    assert "b" not in page.tags


def test_a_name_is_no_formula_in_a_spreadsheet(tmp_path):
    data, table = tmp_path / "data.csv", tmp_path / "table.csv"
    pd.DataFrame({"y": Y, "=1+1": np.arange(6), "g": ["0 mg", "=1+1"] * 3}).to_csv(data, index=False)
    assert main(["infer", str(data), "y ~ `=1+1` + g", "--csv", str(table)]) == 0
    rows = list(csv.reader(table.read_text(encoding="utf-8-sig").splitlines()))[1:]
    assert [row[0] for row in rows] == ["Intercept", "'=1+1", "g[T.=1+1]", "sigma"]


@pytest.mark.parametrize("options", [{"level": 95}, {"priors": ["flatt"]}, {"replicates": 0}])
def test_a_failed_run_leaves_the_file_untouched(options, slope, tmp_path):
    (path := tmp_path / "report.html").write_text("the earlier report")
    with pytest.raises(rs.InputError):
        slope.report(path, **QUICK | options)
    assert path.read_text() == "the earlier report"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("killed", "interest"), [(0, "log(dose)"), (2, rs.effective_dose(0.5, "dose"))])
def test_separated_data(killed, interest, tmp_path):
    inference = assay(dead=[0, 0, killed, 6, 6]).infer(interest)
    page = written(inference, tmp_path)
    assert inference.interval().text in page.text
    assert "separation" in page.text
    assert "is left out" in page.text
    assert not re.search(r"\b(nan|None)\b", page.text)


@pytest.mark.parametrize(("y", "pieces"), [(Y, 1), ([5.1, 4.2, 5.6, 4.6, 5.3, 4.9], 2)])
def test_a_ratio(y, pieces, tmp_path):
    ratio = rs.fit("y ~ x", {"y": y, "x": np.arange(6)}).infer("-Intercept / x")
    page = written(ratio, tmp_path)
    assert len(ratio.interval().pieces) == pieces
    assert ratio.interval().text in page.text
    assert not re.search(r"\b(nan|None)\b", page.text)
    assert page.pictures


def test_an_ld50s_likelihoods_each_give_one_interval():
    curves = assay().infer(rs.effective_dose(0.5, "dose")).likelihoods().curves
    assert [len(curve.interval().pieces) for curve in curves.values()] == [1, 1, 1]


# The report forbids scripts, so an outer page measures it in frames. Only a table's own box may scroll sideways.
MEASURE = """<script>onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page, clientWidth: width}) => ({
    width,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scrolling: [...page.querySelectorAll(".scroll")].filter(box => box.scrollWidth > box.clientWidth).length,
    loaded: [...page.images].map(image => image.naturalWidth > 0),
  })))</script>"""
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_in_a_browser_the_pictures_load_and_nothing_overflows(page, tmp_path):
    name = "concentration_of_the_active_ingredient_in_milligrams_per_litre"
    wordy = written(rs.fit(f"y ~ {name}", {"y": Y, name: np.arange(6)}).infer(name), tmp_path)
    frames = [
        f'<iframe width="{width}" height="800" srcdoc="{html.escape(each.source)}"></iframe>'
        for each in (page, wordy)
        for width in (375, 1200)
    ]
    (outer := tmp_path / "outer.html").write_text(f'<meta charset="utf-8">{MEASURE}{"".join(frames)}', encoding="utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [shutil.which("chromium"), *FLAGS.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
    done = subprocess.run([*command, outer.as_uri()], capture_output=True, text=True, timeout=120, check=True)
    views = json.loads(re.search("<body>(.*)</body>", done.stdout)[1])
    assert [view["width"] for view in views] == [375, 1200] * 2
    for view in views:
        assert (view["overflow"], view["loaded"]) == (0, [True] * 6)
        assert view["width"] == 375 or not view["scrolling"]
