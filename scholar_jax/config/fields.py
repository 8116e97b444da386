"""How a setting is declared and checked."""

import dataclasses
import math
import numbers
import os
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

from scholar_jax.errors import ScholarError

# In place of a default: the section requires a value, which the recipe supplies if `Settings` leaves it None.
FROM_RECIPE = dataclasses.MISSING


def declare_setting(
    default: Any,
    help: str,
    *,
    choices: Sequence[str] | None = None,
    minimum: float | None = None,
    above: float | None = None,
    maximum: float | None = None,
    below: float | None = None,
    version_1: Any = None,
) -> Any:
    """Declare a field of type bool, int, float or str, or a tuple of one of them; each may also allow None.

    A setting that is newer than format version 1 gives `version_1`, the value that reproduces the behaviour of a
    model, checkpoint or run.flags that does not record it, unless its default already does.
    """
    bounds = {"at least": minimum, "above": above, "at most": maximum, "below": below}
    metadata = {"help": help, "choices": choices, "bounds": bounds, "version_1": version_1}
    return dataclasses.field(default=default, metadata=metadata | {"from_recipe": default is FROM_RECIPE})


def is_recipe_field(field: dataclasses.Field) -> bool:
    """Return whether `field` is declared with `FROM_RECIPE`."""
    return field.metadata["from_recipe"]


def get_version_1_values(section: type["Section"]) -> dict[str, Any]:
    """Return the `version_1` value of each setting of `section` that declares one."""
    values = {field.name: field.metadata["version_1"] for field in dataclasses.fields(section)}
    return {name: value for name, value in values.items() if value is not None}


@cache
def get_field_type(field: dataclasses.Field) -> tuple[type, bool]:
    """Return the type of the values of `field`, and whether it holds a tuple of them."""
    declared: Any = field.type
    if isinstance(declared, types.UnionType):
        declared = typing.get_args(declared)[0]
    is_tuple = typing.get_origin(declared) is tuple
    return (typing.get_args(declared)[0] if is_tuple else declared), is_tuple


def _validate_value(field: dataclasses.Field, value: Any) -> Any:
    kind, _ = get_field_type(field)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, numbers.Number | str) and getattr(value, "shape", None) == ():
        value = value.item()  # np.True_ is not a number
    accepted = {int: numbers.Integral, float: numbers.Real, bool: numbers.Integral, str: str}[kind]
    is_valid = isinstance(value, accepted) and (kind is bool or not isinstance(value, bool))
    if not is_valid or (kind is float and not math.isfinite(value)):  # type: ignore[arg-type]
        expected = {int: "a whole number", float: "a finite number", bool: "True or False", str: "text"}[kind]
        raise ScholarError(f"{field.name} must be {expected}, not {value!r}.")
    value = kind(value)
    choices = field.metadata["choices"]
    if choices and value not in choices:
        raise ScholarError(f"{field.name} must be one of {', '.join(choices)}, not {value!r}.")
    comparisons = {"at least": value.__ge__, "above": value.__gt__, "at most": value.__le__, "below": value.__lt__}
    for relation, bound in field.metadata["bounds"].items():
        if bound is not None and not comparisons[relation](kind(bound)):
            raise ScholarError(f"{field.name} must be {relation} {bound}, not {value}.")
    return value


def _join_items(value: Any) -> Any:
    """Return a collection as its items separated by `|`, and any other `value` unchanged."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return value
    return "|".join(map(str, sorted(value) if isinstance(value, set | frozenset) else value))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Section:
    """A group of settings. A tuple field also takes one bare value, or a mapping, held as "key=value" items."""

    component_sections: ClassVar[tuple[type["Section"], ...]] = ()  # of a class that is composed from sections

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is None:
                if field.default is FROM_RECIPE:
                    raise TypeError(f"{field.name} must not be None in {type(self).__name__}")
                value = field.default
            elif get_field_type(field)[1]:
                if isinstance(value, Mapping):
                    value = [f"{key}={_join_items(item)}" for key, item in value.items()]
                elif isinstance(value, str | numbers.Number | os.PathLike):
                    value = [value]
                elif isinstance(value, set | frozenset):
                    value = sorted(value)
                value = tuple(_validate_value(field, item) for item in value)
            else:
                value = _validate_value(field, value)
            object.__setattr__(self, field.name, value)


def list_sections(sections: Sequence[type[Section]]) -> list[tuple[type[Section], list[dataclasses.Field]]]:
    """Return `sections` with their bases and components, each with the fields that it is the first to declare."""
    listed, names = [], set[str]()
    for section in (base for outer in sections for base in outer.__mro__[-3::-1]):
        declared = {field.name: field for field in dataclasses.fields(section)}
        components = list_sections(vars(section).get("component_sections", ()))
        for component, component_fields in components or [(section, list(declared.values()))]:
            if fields := [declared[field.name] for field in component_fields if field.name not in names]:
                listed.append((component, fields))
                names.update(field.name for field in fields)
    return listed
