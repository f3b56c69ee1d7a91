"""Approximation Set Coding: how many bits a model reliably extracts from two noisy instances."""

import importlib
from typing import TYPE_CHECKING, Any

from ascjax.trace_context import complete_trace_context

if TYPE_CHECKING:
    from ascjax import costs as costs
    from ascjax import hypothesis_classes as classes  # noqa: F401
    from ascjax import papers as papers
    from ascjax.coding.agreement import agreement as agreement
    from ascjax.coding.capacity import capacity as capacity
    from ascjax.coding.capacity import information as information
    from ascjax.coding.result import Information as Information
    from ascjax.coding.single_instance import mean_field as mean_field
    from ascjax.data.similarity import Similarity as Similarity
    from ascjax.estimator import ASCClustering as ASCClustering
    from ascjax.exact.enumeration import Enumeration as Enumeration
    from ascjax.exact.sampling import Sampling as Sampling
    from ascjax.io.files import read as read
    from ascjax.learning import encoders as encoders
    from ascjax.learning.attribution import attribute as attribute
    from ascjax.learning.learn import learn as learn
    from ascjax.meanfield.settings import MeanField as MeanField
    from ascjax.preprocessing import splits as splits
    from ascjax.rank import select_rank as select_rank
    from ascjax.result import Selection as Selection
    from ascjax.result import load as load
    from ascjax.selector import select as select

__version__ = "0.1.0"

# Imported on first use, so that `ascjax --help` does not import JAX.
_DEFINING_MODULES = {
    "ASCClustering": "estimator",
    "Enumeration": "exact.enumeration",
    "Information": "coding.result",
    "MeanField": "meanfield.settings",
    "Sampling": "exact.sampling",
    "Selection": "result",
    "Similarity": "data.similarity",
    "agreement": "coding.agreement",
    "attribute": "learning.attribution",
    "capacity": "coding.capacity",
    "information": "coding.capacity",
    "learn": "learning.learn",
    "load": "result",
    "mean_field": "coding.single_instance",
    "read": "io.files",
    "select": "selector",
    "select_rank": "rank",
}
_NAMESPACES = {
    "classes": "hypothesis_classes",
    "costs": "costs",
    "encoders": "learning.encoders",
    "papers": "papers",
    "splits": "preprocessing.splits",
}
__all__ = [*_NAMESPACES, *_DEFINING_MODULES]

complete_trace_context()


def __getattr__(name: str) -> Any:
    if name in _NAMESPACES:
        return importlib.import_module(f"ascjax.{_NAMESPACES[name]}")
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'ascjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ascjax.{_DEFINING_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
