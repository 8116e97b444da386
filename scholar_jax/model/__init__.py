"""The model: pure JAX and Flax, with no files, logging or flags.

The names in `exports` are imported on first use, so that `constants` and `proportions` do not import JAX.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scholar_jax.model.exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if (name == "__all__" or not name.startswith("_")) and name in __dir__():
            return getattr(importlib.import_module(f"{__name__}.exports"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), "__all__", *importlib.import_module(f"{__name__}.exports").__all__})
