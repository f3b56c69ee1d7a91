"""Completing JAX's trace context before any function is traced.

The key of `jax.jit`'s cache contains the trace context, a tuple of configuration values. Importing `jax.extend`,
which Equinox does, appends two values of Pallas to that tuple, and so invalidates every existing cache entry. If
the lazy import of a public name did that inside a jitted function, the function's second call would compile again.

So `jax.extend` is imported as soon as both ascjax and JAX are, in either order. ascjax does not import JAX here.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


class _JaxImportHook:
    """A `sys.meta_path` finder that imports `jax.extend` directly after `jax`, and then removes itself."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "jax":
            return None
        finders = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None or spec.loader is None:
            return spec
        execute_module = spec.loader.exec_module

        def execute_module_and_import_extend(module: ModuleType) -> None:
            execute_module(module)
            # A loader may be shared between modules, as in a zip archive.
            if module.__name__ == "jax" and self in sys.meta_path:
                sys.meta_path.remove(self)
                importlib.import_module("jax.extend")

        spec.loader.exec_module = execute_module_and_import_extend  # type: ignore[method-assign]
        return spec


def complete_trace_context() -> None:
    """Import `jax.extend` now if JAX is imported, and otherwise when it is."""
    if sys.modules.get("jax") is not None:
        importlib.import_module("jax.extend")
    else:
        sys.meta_path.insert(0, _JaxImportHook())
