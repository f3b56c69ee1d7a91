"""Imports point down the list of layers, and form no cycle.

Imports inside functions and under `TYPE_CHECKING` count, and so do uses of the lazy names, such as `ascjax.select`.
"""

import ast
import functools
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

import ascjax

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "ascjax"
LAYERS = [
    ("__main__", "cli", "estimator", "papers", "rank", "result", "selector", "trace_context"),
    ("io", "reporting"),
    ("learning",),
    ("selection", "grouping"),
    ("preprocessing",),
    ("coding", "hypothesis_classes"),
    ("meanfield", "exact"),
    ("solvers",),
    ("costs", "data"),
]
LAYER_INDEX = {component: index for index, components in enumerate(LAYERS) for component in components}
PANDAS_FREE_COMPONENTS = [component for component, index in LAYER_INDEX.items() if index >= LAYER_INDEX["coding"]]
LAZY_MODULES = ascjax._DEFINING_MODULES | ascjax._NAMESPACES
# ascjax/__init__.py is in no layer: it only re-exports, and a use of its names counts as an import of their modules.
MODULE_PATHS = {
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
    if path != PACKAGE_DIRECTORY / "__init__.py"
}


def resolve_module(parent, name):
    """The module that `from parent import name` depends on."""
    if parent == "ascjax" and name in LAZY_MODULES:
        return f"ascjax.{LAZY_MODULES[name]}"
    return f"{parent}.{name}" if f"{parent}.{name}" in MODULE_PATHS else parent


def find_imports(source, package):
    """The names of all modules that `source`, a file in `package`, depends on."""
    nodes = list(ast.walk(ast.parse(source)))
    modules = set()
    root_aliases = {"ascjax"}
    for node in nodes:
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
            root_aliases |= {alias.asname for alias in node.names if alias.name == "ascjax"}
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            modules |= {resolve_module(parent, alias.name) for alias in node.names}
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in root_aliases:
            modules.add(resolve_module("ascjax", node.attr))
    return modules - {"ascjax"}


@functools.cache
def build_import_graph():
    return {
        module: find_imports(path.read_text("utf-8"), ".".join(path.parent.relative_to(PACKAGE_DIRECTORY.parent).parts))
        for module, path in MODULE_PATHS.items()
    }


def get_component(module):
    return module.split(".")[1]


def list_imports(component):
    """The pairs (importing module, imported module) of one subpackage or top-level module."""
    return [
        (module, imported)
        for module, imports in build_import_graph().items()
        if get_component(module) == component
        for imported in sorted(imports)
    ]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def run():\n    import pandas as pd", {"pandas"}),
        ("if TYPE_CHECKING:\n    from ..result import Selection", {"ascjax.result"}),
        ("from . import base, KMeans", {"ascjax.costs.base", "ascjax.costs"}),
        ("from ascjax import select, __version__", {"ascjax.selector"}),
        ("import ascjax as asc\nasc.load(asc.__version__)", {"ascjax.result"}),
    ],
)
def test_every_form_of_import_is_detected(source, expected):
    assert find_imports(source, "ascjax.costs") == expected


def test_every_module_is_in_a_layer():
    assert set(map(get_component, MODULE_PATHS)) == set(LAYER_INDEX)


@pytest.mark.parametrize("component", LAYER_INDEX)
def test_imports_point_down(component):
    upward_imports = [
        (module, imported)
        for module, imported in list_imports(component)
        if imported.startswith("ascjax.") and LAYER_INDEX[get_component(imported)] < LAYER_INDEX[component]
    ]
    assert upward_imports == []


def test_imports_form_no_cycle():
    try:
        graphlib.TopologicalSorter(build_import_graph()).prepare()
    except graphlib.CycleError as error:
        pytest.fail(f"Import cycle: {' imports '.join(reversed(error.args[1]))}", pytrace=False)


@pytest.mark.parametrize("component", PANDAS_FREE_COMPONENTS)
def test_lower_layers_do_not_import_pandas(component):
    assert [module for module, imported in list_imports(component) if imported.split(".")[0] == "pandas"] == []
