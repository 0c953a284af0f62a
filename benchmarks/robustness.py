"""Whether the default method survives small problems: no crash, hang or NaN, and limits that agree with tests."""

import signal
import time
import traceback
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
from problems import problem

import rootstar as rs

HANG_SECONDS = 20
FAULTS = ("crash", "hang", "NaN", "disagreement")


class Outcome(NamedTuple):
    seed: int
    verdict: str
    detail: str
    seconds: float


def _probes(limits, estimate, rng):
    """Values just inside and outside each limit, and a few anywhere."""
    ends = [end for piece in limits.pieces for end in piece if np.isfinite(end)]
    anchors = [value for value in (*ends, estimate) if value is not None and np.isfinite(value)] or [0.0]
    width = np.ptp(anchors) or abs(anchors[0]) or 1.0
    near = [end + share * width for end in ends for share in (-0.01, 0.01)]
    return [*near, *anchors[len(ends) :], *(rng.choice(anchors, 3) + width * rng.standard_normal(3))]


def _judge(seed):
    case, rng = problem(seed), np.random.default_rng([seed, 1])
    try:
        fit = case.fit()
    except rs.RootstarError as error:
        return "fit refused", f"{case.label}: {error}"
    interest = case.interests[rng.integers(len(case.interests))]
    try:
        inference = fit.infer(fit.names[-1] if interest == "<last>" else interest)
        limits = inference.interval()
    except rs.RootstarError as error:
        return "limits refused", f"{case.label}: {error}"
    estimate, error = inference.estimate_and_error()
    detail = f"{case.label}: {inference.name} in {limits.text} ({limits.method})"
    if np.isnan([*np.ravel(limits.pieces), estimate or 0, error or 0, *fit.params.values()]).any():
        return "NaN", detail
    for value in _probes(limits, estimate, rng):
        try:
            pvalue = inference.test(value).pvalue
        except rs.RootstarError:
            continue  # a refusal accepts nothing
        if np.isnan(pvalue):
            return "NaN", f"{detail}, test of {value!r}"
        if abs(pvalue - 0.05) > 1e-4 and (pvalue > 0.05) != (value in limits):
            return "disagreement", f"{detail}, but p = {pvalue:.4f} at {value!r}"
    return "answered", limits.method


def _give_up(*_):
    raise TimeoutError


def run(seed):
    signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
    start = time.process_time()
    try:
        with warnings.catch_warnings(action="error"):
            verdict = _judge(seed)
    except TimeoutError:
        verdict = "hang", problem(seed).label
    except Exception:
        verdict = "crash", f"{problem(seed).label}\n{traceback.format_exc(limit=-2)}"
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return Outcome(seed, *verdict, time.process_time() - start)


def report(outcomes):
    """Print every problem that was not answered, then the counts. Returns the number of faults."""
    for outcome in outcomes:
        if outcome.verdict != "answered":
            print(f"seed {outcome.seed}, {outcome.verdict}: {outcome.detail}")
    counts = Counter(outcome.verdict for outcome in outcomes)
    print("\n| Outcome | Problems |\n|---|---|")
    for verdict in ("answered", "fit refused", "limits refused", *FAULTS):
        print(f"| {verdict} | {counts[verdict]:,} |")
    slowest = max(outcomes, key=lambda outcome: outcome.seconds)
    print(f"\nThe slowest took {slowest.seconds:.1f} s with its tests (seed {slowest.seed}).")
    return sum(counts[fault] for fault in FAULTS)
