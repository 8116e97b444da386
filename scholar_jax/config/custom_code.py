"""The flags that name custom code. Every command has them, and no saved model records them."""

import re
from dataclasses import dataclass

from scholar_jax.config.fields import Section, declare_setting
from scholar_jax.errors import ScholarError

_REFERENCE = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")


@dataclass(frozen=True, kw_only=True)
class CustomCodeOptions(Section):
    """Custom code, which is imported only when these flags name it."""

    parts: str | None = declare_setting(
        None, "The package.module:attribute of a `Parts`, or of a function with no arguments that returns one."
    )
    optimizer: str | None = declare_setting(
        None,
        "The package.module:attribute of an optax optimiser, or of a function with no arguments that returns one. "
        "Only the commands that train use it.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, reference in vars(self).items():
            if reference is not None and not _REFERENCE.fullmatch(reference):
                raise ScholarError(f"--{name} must have the form package.module:attribute, not {reference!r}.")
