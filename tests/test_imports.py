"""The package's imports follow its layers and have no cycle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import scholar_jax
from scholar_jax.cli.main import COMMANDS

ROOT = Path(scholar_jax.__file__).parent
LAYERS = (
    *("errors", "config", "io", "text", "metadata", "model", "distributed", "data", "training", "inference"),
    *("analysis", "workflows", "reporting", "estimator", "cli"),
)


def get_module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {get_module_name(path): path for path in ROOT.rglob("*.py")}


def list_imports(module):
    """Return the modules of this package that `module` imports, including inside functions."""
    imported_names = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            imported_names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            imported_names.update(name if name in MODULES else node.module for name in names)
    return imported_names & MODULES.keys()


def get_layer_index(module):
    """Return the index in `LAYERS`, where every subpackage must be listed. Entry points are above all layers."""
    name = module.partition(".")[2].partition(".")[0]
    return len(LAYERS) if name in ("", "__main__", *COMMANDS) else LAYERS.index(name)


def test_no_module_imports_from_a_higher_layer():
    assert [
        (module, other)
        for module in MODULES
        for other in list_imports(module)
        if get_layer_index(other) > get_layer_index(module)
    ] == []


def test_no_modules_import_each_other():
    order = list(TopologicalSorter({module: list_imports(module) for module in MODULES}).static_order())
    assert order.index("scholar_jax.errors") < order.index("scholar_jax.cli.main")
