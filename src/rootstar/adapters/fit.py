"""The fit of a NumPyro or PyMC model, whose interests may be written in the model's own sites."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from rootstar.adapters.layout import Layout
from rootstar.adapters.own_prior import OfSites
from rootstar.api.fit import Fit
from rootstar.api.inference import Inference
from rootstar.api.joint import JointTest
from rootstar.api.latent import LatentSubject, SampledSubject
from rootstar.errors import InputError, NotAvailableError, listed
from rootstar.model.parameters import element_names
from rootstar.models.latent.build import LatentModel
from rootstar.models.latent.sampled import SampledModel
from rootstar.models.latent.survey import SAMPLED_DEVIANCE
from rootstar.numerics import quietly
from rootstar.numerics.batching import Portable
from rootstar.numerics.expression import Node, parse, symbol
from rootstar.optimum.checked import checked_estimate

_MOST_DRAWS = 2**16
_SUBJECTS: dict[type, type[LatentSubject]] = {LatentModel: LatentSubject, SampledModel: SampledSubject}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProgramFit(Fit):
    """The fit of a NumPyro or PyMC model's likelihood. `prior` is the model's own."""

    program: Portable
    layout: Layout
    derived: Mapping[str, OfSites]
    """The deterministic sites, and those whose parameters are on an unconstrained scale."""

    @property
    def names(self) -> tuple[str, ...]:
        """The entries of the sites."""
        return tuple(self.layout.entries)

    @functools.cached_property
    def _estimates(self) -> dict[str, float]:
        if self.model.parameters.aliases is not None or self.estimate.is_infinite[0]:
            return super()._estimates
        natural = self.model.parameters.natural(self.estimate.best.theta[0])
        return dict(zip(self.names, self.layout.values(natural).tolist()))

    @property
    def title(self) -> str:
        if type(self.model) not in _SUBJECTS:
            return super().title
        return f"{self.model.description}, in {self.nobs:,} independent unit{'s' * (self.nobs != 1)}"

    def infer(self, interest: Any, name: str | None = None, *, draws: int | None = None) -> Inference:
        """As `Fit.infer`, where a deterministic site serves as a parameter does.

        `draws` is the least number of points to use, if latent variables are integrated out by sampling.
        """
        if draws is not None:
            return self._with_draws(draws).infer(interest, name)
        found = super().infer(self._in_parameters(interest), name)
        built = found.interest
        if isinstance(interest, str) and name is None:
            found = Inference(self, built := dataclasses.replace(built, name=interest), repr(interest))
        kind = _SUBJECTS.get(type(self.model))
        return found if kind is None else dataclasses.replace(found, given=kind(self.estimate, built))

    def test(self, hypothesis: Any = None, method: str = "auto", *, against: Fit | None = None) -> JointTest:
        result = super().test(hypothesis, method, against=against)
        if isinstance(self.model, SampledModel) and result.statistic > SAMPLED_DEVIANCE:
            raise NotAvailableError(
                f"The hypothesis lies beyond the draws' support. Its likelihood ratio statistic is over "
                f"{SAMPLED_DEVIANCE}, and is not extrapolated."
            )
        return result

    def _with_draws(self, draws: int) -> ProgramFit:
        if not isinstance(draws, Integral) or not 0 < draws <= _MOST_DRAWS:
            raise InputError(f"draws must be a whole number up to {_MOST_DRAWS:,}, not {draws!r}.")
        with quietly():
            model = self.model.with_draws(draws) if isinstance(self.model, LatentModel | SampledModel) else None
        if model is None or model is self.model:
            return self
        return dataclasses.replace(self, estimate=checked_estimate(model), data_notes=model.notes + self.data_notes[1:])

    def _in_parameters(self, interest: Any) -> Any:
        function = interest if callable(interest) else None
        if isinstance(interest, str) and interest not in (names := self.model.parameters.names):
            known = [*names, *self.names, *self._derived_entries]
            node = symbol(interest) if interest in known else parse(interest, known)
            if not (node.names - set(names)) & set(known):
                return interest
            function = functools.partial(_evaluated, node)
        if function is None:
            return interest

        def of_parameters(p: dict[str, Any]) -> Any:
            return function(_SiteValues(self, p))

        of_parameters.__name__ = getattr(function, "__name__", "<lambda>")
        return of_parameters

    @functools.cached_property
    def _derived_entries(self) -> dict[str, tuple[str, tuple[int, ...], int | None]]:
        """For each derived site and each of its entries: the site, its shape, and the entry's place in it."""
        program, found = self.program(), dict[str, tuple[str, tuple[int, ...], int | None]]()
        for site in self.derived:
            shape = program.deterministics[site] if site in program.deterministics else program.sites[site].start.shape
            entries = program.labels.get(site) or element_names(site, shape)
            found |= {entry: (site, shape, index) for index, entry in enumerate(entries)} | {site: (site, shape, None)}
        return found


def _evaluated(node: Node, p: Mapping[str, Any]) -> Any:
    return node.evaluate({name: p[name] for name in node.names})


class _SiteValues(Mapping[str, Any]):
    """The dict `p` with every site and entry in it. A derived one is worked out only if it is asked for."""

    def __init__(self, fit: ProgramFit, p: dict[str, Any]) -> None:
        self._fit, layout = fit, fit.layout
        natural = layout.vector(p)
        self._values = layout.values_of_objects(natural) if natural.dtype == object else layout.values(natural)
        sites = {
            name: value for name, value in layout.of_sites.grouped(self._values).items() if name not in fit.derived
        }
        self._known = (
            dict(zip(fit.model.parameters.names, natural)) | dict(zip(layout.entries, self._values)) | p | sites
        )

    def __getitem__(self, name: str) -> Any:
        if name in self._known:
            return self._known[name]
        site, shape, index = self._fit._derived_entries[name]
        derived = self._fit.derived[site]
        if hidden := self._fit.program().parents[site] & set(derived.latent):
            raise NotAvailableError(
                f"{site!r} depends on {listed(sorted(hidden))}, so it is no function of the parameters."
            )
        entries = derived(self._values[None].astype(float))[0]
        return entries.reshape(shape)[()] if index is None else entries[index]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._known, *self._fit.derived])

    def __len__(self) -> int:
        return len(self._known) + len(self._fit.derived)
