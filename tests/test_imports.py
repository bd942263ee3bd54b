"""Imports go one way, as docs/architecture.md describes."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A part may import those on later lines, and no other on its own.
LAYERS = [
    "__main__",
    "cli",
    "commands",
    "__init__",
    "plots exports profiling",
    "report",
    "estimators reference",
    "training results held_out simulate",
    "models tallies scores inputs options",
    "ranks",
    "ops samplers",
    "kernels",
    "storage folders scratch memory progress graph",
    "csr launch errors",
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer.split()}
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("getm_scale."): path
    for folder in ("getm_scale", "kernels", "samplers")
    for path in (ROOT / folder).rglob("*.py")
    if path == path.resolve()  # and not through a symlink
}


def imported_by(module):
    """The package's modules that one imports, inside its functions too."""
    names = []
    for node in ast.walk(ast.parse(SOURCES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names += [(f"{node.module}.{alias.name}", node.module) for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [(alias.name, alias.name) for alias in node.names]
    return {
        next(found for name in choices for found in files_of(name) if found in SOURCES)
        for choices in names
        if choices[0].startswith("getm_scale.")
    }


def files_of(name):
    return [each.removeprefix("getm_scale.") for each in (name, f"{name}.__init__")]


def part_of(module):
    return module.partition(".")[0]


@pytest.fixture(scope="module")
def imports():
    return {module: imported_by(module) for module in SOURCES}


@pytest.fixture(scope="module")
def between_parts(imports):
    return [(user, used) for user in imports for used in imports[user] if part_of(user) != part_of(used)]


def test_every_part_has_its_layer():
    assert set(map(part_of, SOURCES)) == set(DEPTH)


def test_imports_go_down(between_parts):
    assert [(user, used) for user, used in between_parts if DEPTH[part_of(user)] >= DEPTH[part_of(used)]] == []


def test_no_modules_import_each_other(imports):
    assert set(TopologicalSorter(imports).static_order()) == set(SOURCES)


def test_models_do_not_know_of_kernels(between_parts):
    users = {part_of(user) for user, used in between_parts if part_of(used) == "kernels"}
    assert users == {"ops", "samplers", "profiling"}


def test_the_dense_reference_shares_no_code(between_parts):
    assert [used for user, used in between_parts if part_of(user) == "reference"] == []
