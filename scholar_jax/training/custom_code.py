"""What custom parts and optimisers compute: their code, and every value that it reads."""

import dataclasses
import enum
import hashlib
import numbers
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

import jax
import numpy as np

from scholar_jax.model import Parts

_FRAMEWORKS = ("scholar_jax", "jax", "flax", "optax")
_INSTALL_DIRECTORIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_SCALAR_TYPES = (type(None), numbers.Number, str, bytes, range, slice, enum.Enum, np.dtype, PurePath)
_MAX_DEPTH = 50
_compiled_digests: dict[int, str] = {}  # by the id of each part and optimiser that this process has trained with


def _get_package(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _list_names(code: types.CodeType) -> list[str]:
    """Return the global and attribute names in `code` and in the functions nested in it."""
    nested = (name for item in code.co_consts if isinstance(item, types.CodeType) for name in _list_names(item))
    return sorted({*code.co_names, *nested})


class _Serializer:
    """Turns an object graph into bytes that are the same in every process.

    A library's function counts by its name and the values that it closes over, so that an upgrade changes nothing.
    """

    def __init__(self, root: Any) -> None:
        self._user_package = _get_package(root.func if isinstance(root, partial) else root)
        self._visited: dict[Any, Any] = {}  # holds each object, so that its id is not reused

    def _is_user_code(self, module_name: str | None) -> bool:
        package = (module_name or "").partition(".")[0]
        if package in _FRAMEWORKS or package in sys.stdlib_module_names:
            return False
        path = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
        return package in (self._user_package, "__main__") or not path.startswith(_INSTALL_DIRECTORIES)

    def serialize(self, value: Any, names: tuple[str, ...] = (), depth: int = 0) -> Iterator[bytes]:
        """Yield the bytes of `value`. Of a module, only the attributes in `names` count."""
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        if hasattr(type(value), "__array__"):
            array = np.asarray(value)
            yield f"{array.dtype}{array.shape}".encode()
            if not array.dtype.hasobject:
                yield array.tobytes()
                return
            value = array.tolist()
        if isinstance(value, _SCALAR_TYPES):
            yield f"{value!r},".encode()
            return
        if isinstance(value, set | frozenset):
            yield from sorted(b"".join(_Serializer(item).serialize(item)) for item in value)
            return
        is_named = isinstance(value, type | types.FunctionType | types.BuiltinFunctionType | types.ModuleType)
        yield f"{value.__name__ if is_named else type(value).__name__}(".encode()
        key = (id(value), names if isinstance(value, types.ModuleType) else ())
        # Whether equal tuples are one object depends on how Python compiled them, and they form no cycle alone.
        if depth < _MAX_DEPTH and (isinstance(value, tuple | types.CodeType) or key not in self._visited):
            self._visited[key] = value
            if isinstance(value, types.FunctionType):
                names = tuple(_list_names(value.__code__))
            for child in self._list_children(value, names):
                yield from self.serialize(child, names, depth + 1)
        yield b")"

    def _list_children(self, value: Any, names: tuple[str, ...]) -> list[Any]:
        if isinstance(value, types.FunctionType):
            return self._list_function_children(value, names)
        if isinstance(value, types.CodeType):
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, types.ModuleType):
            return [vars(value).get(name) for name in names] if self._is_user_code(value.__name__) else []
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, tuple | list):
            return list(value)
        if isinstance(value, type):
            classes = [base for base in value.__mro__ if self._is_user_code(base.__module__)]
            return [x for base in classes for x in vars(base).items() if x[0] == "__call__" or x[0][:2] != "__"]
        if dataclasses.is_dataclass(value):  # Flax modules too
            return [type(value), *(getattr(value, field.name, None) for field in dataclasses.fields(value))]
        if self._is_user_code(type(value).__module__) or type(value).__name__.endswith("Namespace"):
            return [type(value), getattr(value, "__dict__", None)]
        return [getattr(value, "__wrapped__", None)] if callable(value) else []  # as from jax.jit

    def _list_function_children(self, function: types.FunctionType, names: tuple[str, ...]) -> list[Any]:
        children: list[Any] = [function.__defaults__, function.__kwdefaults__]
        for cell in function.__closure__ or ():
            try:
                children.append(cell.cell_contents)
            except ValueError:  # not assigned yet
                children.append(None)
        if self._is_user_code(function.__globals__.get("__name__")):
            children += [function.__code__, *(function.__globals__.get(name) for name in names)]
        return children


def compute_code_digest(code: Any) -> str:
    """Return the digest of `code`, a part or an optimiser, with its defaults, closure and the globals it reads."""
    digest = hashlib.sha256()
    for root in code if isinstance(code, tuple) else [code]:
        for chunk in _Serializer(root).serialize(root):
            digest.update(chunk)
    return digest.hexdigest()


def get_custom_code(parts: Parts, optimizer: Any) -> dict[str, Any]:
    """Return the parts that are not the built-in ones, and `optimizer` unless it is None, by name."""
    custom = {name: part for name, part in parts._asdict().items() if part != getattr(Parts(), name)}
    return custom | ({"optimizer": optimizer} if optimizer else {})


def discard_stale_compilations(parts: Parts, optimizer: Any = None) -> None:
    """Clear JAX's caches if a function computes something other than when this process last trained with it.

    JAX looks a compiled program up by the identity of its functions, and does not see a global or a closure change.

    Args:
        parts: The model's parts.
        optimizer: The optimiser, if it is known.
    """
    custom = get_custom_code(parts, optimizer).values()
    digests = {id(x): compute_code_digest(x) for code in custom for x in (code if isinstance(code, tuple) else [code])}
    if any(_compiled_digests.get(key, digest) != digest for key, digest in digests.items()):
        jax.clear_caches()
    _compiled_digests.update(digests)
