"""Importing the objects that --parts and --optimizer name."""

import pkgutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scholar_jax.cli.flags import Flags
from scholar_jax.errors import ScholarError

if TYPE_CHECKING:
    import optax

    from scholar_jax.model import Parts


def _import_object(flag_name: str, reference: str, expected_type: type) -> Any:
    # `python -m` puts the working directory on the path, but the `scholar-jax` script does not.
    if (working_directory := str(Path.cwd())) not in sys.path:
        sys.path.append(working_directory)
    try:
        value = pkgutil.resolve_name(reference)
        value = value() if callable(value) else value
    except Exception as error:
        raise ScholarError(f"--{flag_name}={reference} could not be loaded: {type(error).__name__}: {error}") from error
    if not isinstance(value, expected_type):
        raise ScholarError(
            f"--{flag_name}={reference} must be a {expected_type.__name__}, but its type is {type(value).__name__}."
        )
    return value


def import_parts(flags: Flags) -> "Parts | None":
    """Return the parts that --parts names in `flags`, or None if it is not given."""
    if not (reference := flags.given.get("parts")):
        return None
    from scholar_jax.model import Parts

    return _import_object("parts", reference, Parts)


def import_optimizer(flags: Flags) -> "optax.GradientTransformation | None":
    """Return the optimiser that --optimizer names in `flags`, or None if it is not given."""
    if not (reference := flags.given.get("optimizer")):
        return None
    import optax

    return _import_object("optimizer", reference, optax.GradientTransformation)


def compute_custom_code_digest(flags: Flags) -> str:
    """Digest the code and the values of --parts and --optimizer in `flags`, or return "" if neither is given."""
    if not (flags.given.get("parts") or flags.given.get("optimizer")):
        return ""
    from scholar_jax.model import Parts
    from scholar_jax.training.custom_code import compute_code_digest, get_custom_code

    custom_code = get_custom_code(import_parts(flags) or Parts(), import_optimizer(flags))
    return compute_code_digest(tuple(f"{name}={compute_code_digest(code)}" for name, code in custom_code.items()))
