"""The generated API reference and type stub."""

import ast
import runpy
from pathlib import Path

import scholar_jax

ROOT = Path(__file__).parent.parent
GENERATOR = runpy.run_path(str(ROOT / "experiments" / "generate_reference.py"))
STUB = Path(scholar_jax.__file__).parent / "estimator" / "parameters.pyi"


def test_generated_files_are_up_to_date():
    advice = "Run `python experiments/generate_reference.py`."
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == GENERATOR["generate_page"](), advice
    assert STUB.read_text(encoding="utf-8") == GENERATOR["generate_stub"](), advice
    settings_stub = STUB.parent.parent / "config" / "composition.pyi"
    assert settings_stub.read_text(encoding="utf-8") == GENERATOR["generate_settings_stub"](), advice


def test_stub_has_the_parameters_and_defaults_of_the_constructor():
    arguments = next(
        node for node in ast.walk(ast.parse(GENERATOR["generate_stub"]())) if isinstance(node, ast.arguments)
    )
    defaults = {x.arg: ast.literal_eval(y) for x, y in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)}
    assert defaults == scholar_jax.Scholar().get_params()
