"""Tests of a term, of several constraints, or of a smaller fit."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from rootstar.curve.point import Point
from rootstar.curve.reason import Reason, Scores
from rootstar.errors import FitError, InputError, NotAvailableError, check_level
from rootstar.formula.design import Design
from rootstar.interest.joint import Hypothesis
from rootstar.methods import joint
from rootstar.methods.joint_fits import JointFits, alternative, is_beside_strata
from rootstar.methods.joint_limits import residual_df
from rootstar.methods.joint_simulation import no_interest
from rootstar.methods.subject import Subject, method_named
from rootstar.model.base import sampling_of
from rootstar.numerics import quietly, special
from rootstar.optimum.estimate import Estimate
from rootstar.optimum.profile import Profile
from rootstar.questions.terms import check_has_terms, term_hypothesis, terms_of
from rootstar.text import Field, Tabular, bullets, digits, pvalue_text

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from rootstar.study.power import Power

_NAMES = {Reason.RSTAR: "skovgaard", Reason.EDGE: "scheffe"}
_NOTES = {
    Reason.CALIBRATED: "The statistic is referred to its own distribution, simulated where the hypothesis holds.",
    Reason.RSTAR: "The likelihood ratio is adjusted for a small sample, to Skovgaard's w**.",
    Reason.EDGE: "A variance is 0 in one of the fits. The p-value is Scheffe's, from the most significant contrast.",
}
_UNADJUSTED = "The likelihood ratio has no adjustment here, and could not be simulated. In a small sample p is too low."


@dataclass(frozen=True, eq=False, repr=False)
class JointTest(Tabular):
    """A test of one or more constraints. `statistic` is F if there is a `residual_df`, and otherwise a chi-square."""

    __test__ = False

    name: str
    statistic: float
    df: int
    residual_df: int | None
    pvalue: float
    method: str
    notes: tuple[str, ...]
    _asked: tuple[Estimate, Hypothesis] = field(kw_only=True)

    def size(
        self,
        methods: str | Sequence[str] = ("wald", "profile", "auto"),
        replicates: int = 10_000,
        at: Any = None,
        level: float = 0.95,
        rng: Any = 0,
        executor: Executor | None = None,
    ) -> Power:
        """How often each method rejects a true hypothesis on this design, at a nominal rate of 1 - `level`.

        The truth is the best fit under the hypothesis, with any changes in `at`. The rest is as for `coverage`.
        """
        return rejections(*self._asked, True, methods, replicates, at, level, rng, executor)

    def power(
        self,
        methods: str | Sequence[str] = "auto",
        replicates: int = 10_000,
        at: Any = None,
        level: float = 0.95,
        rng: Any = 0,
        executor: Executor | None = None,
    ) -> Power:
        """As `size`, but the truth is the estimate, with any changes in `at`."""
        return rejections(*self._asked, False, methods, replicates, at, level, rng, executor)

    @property
    def title(self) -> str:
        return f"Test of {self.name}"

    def fields(self) -> list[Field]:
        return _fields("hypothesis", {self.name: self})

    def as_dict(self) -> dict[str, Any]:
        return {**self.records()[0], "notes": self.notes}

    def __str__(self) -> str:
        law = f"chi-square({self.df})" if self.residual_df is None else f"F({self.df}, {self.residual_df})"
        chance = pvalue_text(self.pvalue)
        return (
            f"Test of {self.name} ({self.method}): {law} = {digits(self.statistic)}, "
            f"p {chance if chance.startswith('<') else f'= {chance}'}{bullets(self.notes)}"
        )


@dataclass(frozen=True, repr=False)
class Anova(Tabular):
    """A test of each term, after those that do not contain it. Index it by term for one of them."""

    title: str
    tests: dict[str, JointTest]
    notes: tuple[str, ...]

    def __getitem__(self, term: str) -> JointTest:
        return self.tests[term]

    def fields(self) -> list[Field]:
        return _fields("term", self.tests)


def _fields(label: str, named: dict[str, JointTest]) -> list[Field]:
    tests = named.values()
    residual = [test.residual_df for test in tests]
    return [
        Field(label, list(named), ""),
        Field("df", [test.df for test in tests], "df"),
        *[Field("residual_df", residual, "residual df")] * any(residual),
        Field("statistic", [test.statistic for test in tests], "F" if any(residual) else "chi-square"),
        Field("pvalue", [test.pvalue for test in tests], "p-value", pvalue_text),
        Field("method", [test.method for test in tests], "method", is_left=True),
    ]


def anova(fitted: Estimate, design: Design | None, title: str, notes: Sequence[str], method: str) -> Anova:
    joint.joint_method(method)
    terms, tests, omitted = terms_of(design), {}, []
    check_has_terms(terms, fitted.model.parameters.names)
    for label in terms:
        try:
            with quietly():
                hypothesis = term_hypothesis(label, terms, fitted, method)
        except NotAvailableError as error:
            omitted.append(str(error))
        else:
            tests[label] = test(fitted, hypothesis, method)
    notes = [*notes, *omitted, *(note for each in tests.values() for note in each.notes)]
    return Anova(title, tests, tuple(dict.fromkeys(notes)))


def test(fitted: Estimate, hypothesis: Hypothesis, method: str) -> JointTest:
    scored, name, count = joint.joint_method(method), hypothesis.name, hypothesis.df
    with quietly():
        within = alternative(fitted, hypothesis)
        is_exact = method in ("auto", "calibrated") and hypothesis.joint.is_flat
        df = residual_df(within.model, hypothesis.equations(within.best.theta)[1]) if is_exact else None
        if count == 1 and df is None:
            interest = hypothesis.joint.interests[0]
            one = Subject(within, interest).test(interest.value_at(hypothesis.positions[0]), method, _side(hypothesis))
            statistic = max(one.statistic, 0) ** 2 if one.alternative == "greater" else one.statistic**2
            notes = (*hypothesis.notes, *one.notes)
            return JointTest(name, statistic, 1, None, one.pvalue, one.method, notes, _asked=(fitted, hypothesis))
        statistic, score, code = (part[0] for part in scored(JointFits.of(within, hypothesis)))
    reason = Reason(code)
    if reason == Reason.INFINITE_ESTIMATE:
        raise NotAvailableError(f'The method "{method}" has no answer for {name}: {reason.note}. Use method="auto".')
    if np.isnan(score):
        raise FitError(
            f"The solver found no fit in which this holds: {name}. Check that the constraints can be met together."
        )
    note = _UNADJUSTED if reason == Reason.PROFILE and method != "profile" else _NOTES.get(reason)
    notes = (*hypothesis.notes, *filter(None, [note]))
    used, pvalue = _NAMES.get(reason, reason.method), float(special.ndtr(-score))
    return JointTest(name, float(statistic), count, df, pvalue, used, notes, _asked=(fitted, hypothesis))


def _side(hypothesis: Hypothesis) -> str:
    """From an end of its range, one interest can go only one way."""
    (interest,), (position,) = hypothesis.joint.interests, hypothesis.positions
    way = interest.scale.direction * (int(position == interest.low) - int(position == interest.high))
    return {1: "greater", -1: "less", 0: "two-sided"}[way]


def _scores(hypothesis: Hypothesis, name: str, point: Point) -> Scores:
    """What `test` gives, as the normal score of each p-value, for a batch."""
    within = alternative(point.profile.estimate, hypothesis)
    if hypothesis.df > 1:
        return joint.joint_method(name)(JointFits.of(within, hypothesis)).plain
    (interest,), side = hypothesis.joint.interests, _side(hypothesis)
    values, reasons = method_named(name)(Point(Profile(within, interest), hypothesis.positions.repeat(len(within))))
    if side == "two-sided":
        return Scores(-special.ndtri(2 * special.ndtr(-np.abs(values))), reasons)
    return Scores(values if hypothesis.positions[0] == interest.low else -values, reasons)


def rejections(
    fitted: Estimate,
    hypothesis: Hypothesis,
    is_size: bool,
    methods: str | Sequence[str],
    replicates: int,
    at: Any,
    level: float,
    rng: Any,
    executor: Executor | None,
) -> Power:
    from rootstar.api.auditing import check_study, method_names, replicate_count, seed_from
    from rootstar.study.audit import Audit, Procedure
    from rootstar.study.power import Power
    from rootstar.study.truths import Truth, setting_text, settings_in, stated_theta, stated_thetas

    check_level(level)
    with quietly():
        if hypothesis.maintained is None and is_beside_strata(fitted, hypothesis):
            fitted = Subject(fitted, hypothesis.joint.interests[0]).for_study().fitted
    model, names, count = fitted.model, method_names(methods), replicate_count(replicates)
    sampling_of(model)
    check_study([*filter(joint.joint_method, names)], count, executor)
    anchor = no_interest(hypothesis.name, fitted.best.theta.shape[1])
    matrix, shift = hypothesis.maintained or (np.eye(fitted.best.theta.shape[1]), 0)
    with quietly():
        if is_size:
            centre = shift + matrix @ JointFits.of(alternative(fitted, hypothesis), hypothesis).constrained.theta[0]
            settings = settings_in({} if at is None else at, model)
            truths = [Truth(stated_theta(model, stated, centre), 0.0, stated) for stated in settings]
            for truth in truths:
                if np.abs(hypothesis.equations(((truth.theta - shift) @ matrix)[None])[0]).max() > 1e-6:
                    raise InputError(
                        f"The hypothesis is false at {setting_text(truth.stated)}, and a size is the rate of rejecting "
                        "a true one. Change at=, or ask for the power."
                    )
        else:
            truths = [Truth(theta, 0.0, stated) for theta, stated in stated_thetas(fitted, at)]
        procedures = {name: Procedure(functools.partial(_scores, hypothesis, name), name) for name in names}
        study = Audit(model, anchor, procedures, level, "lower", count, seed_from(rng), True).run(truths, executor)
    renamed = {reason.method: name for reason, name in _NAMES.items()} if hypothesis.df > 1 else {}
    return Power.of(study, "size" if is_size else "power", hypothesis.name, False, renamed)
