"""The binomial and Poisson families. A response is (events, trials) or (events, exposure)."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rootstar.errors import InputError
from rootstar.models.families.base import Family, Matrix, Observed, Predictors, Response, Vector
from rootstar.models.families.links import Jet, links
from rootstar.numerics import Array, special


def read_successes(observed: Observed) -> Response:
    """Successes and trials, from any of the ways of writing a binomial response."""
    trials, weights = observed.extras.get("trials"), observed.weights()
    if len(observed.responses) > 2 or (len(observed.responses) == 2 and trials is not None):
        raise InputError("Write a binomial response as `successes + failures ~ ...`, or as one column with trials=.")
    successes = observed.responses[0]
    if len(observed.responses) == 2:
        trials = successes + observed.counts(observed.responses[1], "Failures must be whole numbers, 0 or more")
    if trials is None:
        rule = "Without trials=, a binomial response is 0 or 1 (or write `successes + failures ~ ...`)"
        observed.require((successes >= 0) & (successes <= 1), successes, rule)
        if "weights" not in observed.extras:
            observed.counts(successes, rule)
        trials = np.ones(1)
    observed.require(successes <= trials, successes, "Successes cannot exceed trials")
    return (
        observed.counts(successes * weights, "Successes (times any weight) must be whole numbers, 0 or more")[None],
        observed.counts(trials * weights, "Trials (times any weight) must be whole numbers")[None],
    )


class _Counts(Family):
    """A count whose distribution is a one-parameter exponential family. Its first link is the canonical one."""

    is_discrete = is_concave = is_plain_count = True
    phi_version = "Davison, Fraser and Reid's"

    @property
    def is_canonical(self) -> bool:
        return self.link.name == next(iter(self.links))

    def dy_deta(self, response: Response, predictors: Predictors) -> Vector:
        return [response[1] * self.link.inverse(predictors[0])[1]]

    def canonical(self, response: Response, fitted: Predictors) -> Callable[[Predictors], tuple[Vector, Matrix]]:
        if self.margin(response, fitted) is None:
            return super().canonical(response, fitted)
        # Near an edge the natural parameter explodes, even in a row whose likelihood does not. Weighting each kind of
        # outcome by how often it was seen avoids that, and changes nothing where the fit is exact.
        weights = [count * log[1] for count, log in self._outcomes(response, fitted[0])]

        def share(predictors: Predictors) -> tuple[Vector, Matrix]:
            logs = [log for _, log in self._outcomes(response, predictors[0])]
            phi, slope = (sum(weight * log[order] for weight, log in zip(weights, logs)) for order in (0, 1))
            return [phi], [[slope]]

        return share

    def _outcomes(self, response: Response, eta: Array) -> list[tuple[Array, Jet]]:
        """The count of each kind of outcome, with the log of its rate."""
        kinds = [(response[0], self.link.log_mean(eta))]
        return kinds if self.ceiling != 1 else [*kinds, (response[1] - response[0], self.link.log_complement(eta))]

    def count_moments(self, response: Response, predictors: Predictors) -> tuple[Array, Array]:
        return response[1] * self.link.inverse(predictors[0])[0], self.event_variance(response, predictors)

    def count_range(self, response: Response, predictors: Predictors) -> tuple[Array, Array]:
        mean = response[1] * self.link.inverse(predictors[0])[0]
        reach = 8 * np.sqrt(np.abs(mean)) + 20
        return np.floor(np.maximum(mean - reach, 0)), np.ceil(mean + reach)

    def expected(self, response: Response, predictors: Predictors) -> Matrix:
        if self.is_canonical:
            # The observed information is then free of the counts, and quicker to compute.
            return list(self.terms((np.zeros((1, 1)), *response[1:]), predictors))[2]
        return [[self.dy_deta(response, predictors)[0] * self.dl_dy(response, predictors)[1][0]]]


class Binomial(_Counts):
    name = "binomial"
    links = links("logit", "probit", "cloglog", "log", "identity")
    options = ("trials", "weights")
    ceiling = 1.0

    def read(self, observed: Observed) -> Response:
        if "weights" in observed.extras:
            observed.notes.append("Weights multiply each row's trials, as frequency weights do.")
        return read_successes(observed)

    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        (successes, trials), (eta,) = response, predictors
        if self.is_canonical:
            yield from _logistic_terms(successes, trials, eta)
            return
        failures = trials - successes
        # A trace of the outcome that was not seen makes each edge repel.
        successes = np.maximum(successes, self.link.barrier * trials) if 0 in self.link.edges else successes
        failures = np.maximum(failures, self.link.barrier * trials) if 1 in self.link.edges else failures
        success, failure = self.link.log_mean(eta), self.link.log_complement(eta)
        yield successes * success[0] + failures * failure[0]
        yield [successes * success[1] + failures * failure[1]]
        yield [[-successes * success[2] - failures * failure[2]]]

    def dl_dy(self, response: Response, predictors: Predictors) -> tuple[Array, Vector]:
        success, failure = self.link.log_mean(predictors[0]), self.link.log_complement(predictors[0])
        return success[0] - failure[0], [success[1] - failure[1]]

    def count_range(self, response: Response, predictors: Predictors) -> tuple[Array, Array]:
        low, high = super().count_range(response, predictors)
        return low, np.minimum(high, response[1])

    def _probability(self, predictors: Predictors) -> Array:
        return np.clip(self.link.inverse(predictors[0])[0], 0, 1)

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        trials, probability = response[1], self._probability(predictors)
        if (trials == 1).all():
            return (rng.random(shape) < probability).astype(float), trials
        return rng.binomial(trials.astype(int), probability, shape).astype(float), trials

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        inside = 1 - special.betainc(np.floor(y) + 1, trials - np.floor(y), self._probability([location]))
        return np.where(y < 0, 0, np.where(y < trials, inside, 1))

    def tails(self, response: Response, predictors: Predictors) -> tuple[Array, Array]:
        if (response[1] != 1).any():
            return super().tails(response, predictors)
        probability = self._probability(predictors)
        return response[0] * (1 - probability), (1 - response[0]) * probability

    def rough_location(self, response: Response) -> Array:
        return self.link((response[0] + 0.14) / (response[1] + 0.28))

    def constant(self, response: Response) -> Array:
        successes, trials = response
        return special.gammaln(trials + 1) - special.gammaln(successes + 1) - special.gammaln(trials - successes + 1)

    def event_variance(self, response: Response, predictors: Predictors) -> Array:
        probability = self._probability(predictors)
        return response[1] * probability * (1 - probability)


def _logistic_terms(successes: Array, trials: Array, eta: Array) -> Iterator[Any]:
    """The logit link with one exponential and one logarithm: this is the innermost loop of most coverage studies."""
    capped = np.minimum(eta, 700.0)
    odds = np.exp(capped)
    total = odds + 1
    yield successes * eta - trials * (np.log(total) + (eta - capped))
    mean = trials * odds / total
    yield [successes - mean]
    yield [[mean / total]]


class Poisson(_Counts):
    name = "poisson"
    links = links("log", "identity")
    options = ("weights",)

    def read(self, observed: Observed) -> Response:
        exposure = observed.weights()
        if "weights" in observed.extras:
            observed.notes.append("Weights count the units that each response is the mean of, as frequency weights do.")
        rule = "Poisson counts (times any weight) must be whole numbers, 0 or more; for rates use offset=log(exposure)"
        return observed.counts(observed.single(self.name) * exposure, rule)[None], exposure[None]

    def terms(self, response: Response, predictors: Predictors) -> Iterator[Any]:
        (events, exposure), (eta,) = response, predictors
        events = np.maximum(events, self.link.barrier * exposure) if 0 in self.link.edges else events
        log, mean = self.link.log_mean(eta), self.link.inverse(eta)
        yield events * log[0] - exposure * mean[0]
        yield [events * log[1] - exposure * mean[1]]
        yield [[exposure * mean[2] - events * log[2]]]

    def dl_dy(self, response: Response, predictors: Predictors) -> tuple[Array, Vector]:
        log, first, _ = self.link.log_mean(predictors[0])
        return log, [first]

    def sample(self, response: Response, predictors: Predictors, shape: tuple[int, int], rng: Any) -> Response:
        return rng.poisson(self.event_variance(response, predictors), shape).astype(float), response[1]

    def cdf(self, y: Array, location: Array, parameters: Sequence[Array], trials: Array) -> Array:
        return np.where(y < 0, 0, special.gammaincc(np.floor(y) + 1, np.maximum(self.link.inverse(location)[0], 0)))

    def tails(self, response: Response, predictors: Predictors) -> tuple[Array, Array]:
        above = special.gammainc(response[0] + 1, self.event_variance(response, predictors))
        return np.where(response[0] > 0, 1 - above - self.probability(response, predictors), 0), above

    def rough_location(self, response: Response) -> Array:
        return self.link((response[0] + 0.3) / response[1])

    def unit(self, response: Response, residuals: Array) -> float:
        return 1.0 if self.is_canonical else float(np.sqrt(self.rough_location(response) / response[1]).mean())

    def constant(self, response: Response) -> Array:
        return response[0] * np.log(response[1]) - special.gammaln(response[0] + 1)

    def event_variance(self, response: Response, predictors: Predictors) -> Array:
        return response[1] * np.maximum(self.link.inverse(predictors[0])[0], 0)
