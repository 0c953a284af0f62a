"""What turns a design and the user's options into a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from rootstar.formula.design import Design
from rootstar.model.base import Model

Options = Mapping[str, Any]


class Built(NamedTuple):
    model: Model
    design: Design
    """With any frequencies applied."""
    notes: tuple[str, ...]


class Stop(NamedTuple):
    """When a planned life test ends: at a time, or at a number of failures. Both are None if nothing is censored."""

    time: Any = None
    failures: Any = None


class Builder(ABC):
    """One for each name that `family=` takes. It need not rest on a row-wise Family."""

    is_ordinal = False
    """Whether its response is read as ordered categories."""

    @property
    @abstractmethod
    def options(self) -> tuple[str, ...]:
        """The keywords of `rs.fit` that it takes."""

    @abstractmethod
    def build(self, design: Design, link: str | None, options: Options) -> Built: ...

    @abstractmethod
    def plan(self, design: Design, link: str | None, options: Options, truth: Mapping[str, float], stop: Stop) -> Built:
        """The model for a design with no responses, in coordinates that suit data drawn at `truth`."""
