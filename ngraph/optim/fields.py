"""Hyper-parameters as annotated fields, each with its check and its default."""

import inspect
from collections.abc import Mapping
from dataclasses import KW_ONLY
from inspect import Parameter
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, Self, TypeAlias, dataclass_transform

from ngraph.util import checks

BelowOne: TypeAlias = Annotated[float, checks.below_one]
Count: TypeAlias = Annotated[int, checks.count]
Flag: TypeAlias = Annotated[bool, checks.flag]
Fraction: TypeAlias = Annotated[float, checks.fraction]
Integer: TypeAlias = Annotated[int, checks.integer]
NonNegative: TypeAlias = Annotated[float, checks.non_negative]
OptionalFraction: TypeAlias = Annotated[float | None, checks.optional(checks.fraction)]
OptionalPositive: TypeAlias = Annotated[float | None, checks.optional(checks.positive)]
Positive: TypeAlias = Annotated[float, checks.positive]
PositiveCount: TypeAlias = Annotated[int, checks.positive_count]


def declared_checks(cls: type) -> dict[str, checks.Check]:
    """By name, the check of each `Annotated[type, check]` field in the body of `cls`."""
    notes = {k: getattr(x, "__metadata__", [None]) for k, x in inspect.get_annotations(cls).items()}
    return {name: own[0] for name, own in notes.items() if inspect.isfunction(own[0])}


@dataclass_transform(eq_default=False)
class Configured:
    """A subclass gets a constructor from its fields, and keeps their values in `hyper_params`.

    The fields of a class that starts with `_: KW_ONLY` are the `**common` of its subclasses.
    """

    _checks: ClassVar[Mapping[str, checks.Check]] = {}
    _common: ClassVar[Mapping[str, Any]] = {}
    # Defaults of the common keywords that differ in this class.
    _defaults: ClassVar[Mapping[str, Any]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        own, hints = declared_checks(cls), inspect.get_annotations(cls)
        defaults = {name: vars(cls)[name] for name in own if name in vars(cls)}
        for name in defaults:
            # Otherwise `opt.momentum` would show the default, whatever was given.
            delattr(cls, name)
        cls._checks = {**own, **cls._checks}
        if own and hints.get("_") is KW_ONLY:
            cls._common = defaults
        elif own:
            kind, required = Parameter.POSITIONAL_OR_KEYWORD, Parameter.empty
            named = [Parameter(x, kind, default=defaults.get(x, required)) for x in ["self", *own]]
            common = [Parameter("common", Parameter.VAR_KEYWORD)] if cls._common else []
            cls.__init__ = _constructor(inspect.Signature(named + common))  # type: ignore[method-assign]

    def _configure(self, given: Mapping[str, Any]) -> None:
        owner = type(self).__name__
        if unknown := [name for name in given if name not in self._checks]:
            known = ", ".join(self._checks)
            raise ValueError(f"{owner} has no keyword {unknown[0]!r}; it takes {known}")
        defaults = {**self._common, **self._defaults}
        values = {**given, **{name: x for name, x in defaults.items() if name not in given}}
        self._hyper = {k: self._checks[k](f"{owner}'s {k}", x) for k, x in values.items()}
        self._given = tuple(given)
        self._validate()

    def _validate(self) -> None:
        """Raise if the hyper-parameters, each of which has passed its check, do not go together."""

    @property
    def hyper_params(self) -> Mapping[str, Any]:
        """The value of every keyword, read-only."""
        return MappingProxyType(self._hyper)

    def replace(self, **changes: Any) -> Self:
        """A copy with other hyper-parameters. It starts with fresh state of its own."""
        return type(self)(**{name: self._hyper[name] for name in self._given} | changes)

    def __repr__(self) -> str:
        keywords = ", ".join(f"{name}={self._hyper[name]!r}" for name in self._given)
        return f"{type(self).__name__}({keywords})"


def _constructor(signature: inspect.Signature) -> Any:
    def __init__(self: Configured, /, *args: Any, **kwargs: Any) -> None:
        try:
            bound = signature.bind(self, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}(): {error}") from None
        bound.apply_defaults()
        given = {name: x for name, x in bound.arguments.items() if name not in ("self", "common")}
        self._configure(given | bound.kwargs)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__
