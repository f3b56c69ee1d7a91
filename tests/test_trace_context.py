"""The first use of a lazily imported name inside `jax.jit` does not invalidate that function's cache entry."""

import subprocess
import sys

import pytest

SCRIPT = """
{imports}

trace_count = 0

@jax.jit
def increment(x):
    global trace_count
    trace_count += 1
    for name in {names}:
        getattr(ascjax, name)
    return x + 1

for _ in range(3):
    increment(1.0)
print(trace_count)
"""


@pytest.mark.parametrize(
    ("imports", "names"),
    [
        ("import jax, ascjax", "ascjax.__all__"),
        # Libraries call `find_spec` to detect JAX without importing it.
        ("import ascjax, importlib.util; importlib.util.find_spec('jax'); import jax", "['capacity']"),
    ],
    ids=["jax_first", "ascjax_first"],
)
def test_first_use_inside_jit_traces_once(imports, names):
    command = [sys.executable, "-c", SCRIPT.format(imports=imports, names=names)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == "1"
