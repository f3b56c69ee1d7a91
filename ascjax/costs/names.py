"""The built-in costs by name."""

from collections.abc import Callable
from functools import partial

from ascjax.costs.base import Cost
from ascjax.costs.block_model import BlockModel
from ascjax.costs.correlation import Correlation
from ascjax.costs.cut import NormalisedCut
from ascjax.costs.histogram import Histogram
from ascjax.costs.kmeans import KMeans
from ascjax.costs.latent_class import LatentClass
from ascjax.costs.mixture import GaussianMixture
from ascjax.costs.modularity import Modularity
from ascjax.costs.pairwise import Pairwise
from ascjax.costs.student import StudentMixture

_BUILT_IN: dict[str, Callable[[], Cost]] = {
    "kmeans": KMeans,
    "pairwise": Pairwise,
    "correlation": Correlation,
    "gaussian-mixture": GaussianMixture,
    "gaussian-mixture-tied": partial(GaussianMixture, "tied"),
    "gaussian-mixture-diagonal": partial(GaussianMixture, "diagonal"),
    "student-mixture": StudentMixture,
    "student-mixture-tied": partial(StudentMixture, "tied"),
    "student-mixture-diagonal": partial(StudentMixture, "diagonal"),
    "latent-class": LatentClass,
    "histogram": Histogram,
    "modularity": Modularity,
    "normalised-cut": NormalisedCut,
    "block-model": BlockModel,
}


def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def cost_named(name: str) -> Cost:
    """Case and punctuation are ignored: "k-means" is `KMeans()`."""
    for key, create_cost in _BUILT_IN.items():
        cost = create_cost()
        if _normalize_name(name) in (_normalize_name(key), _normalize_name(cost.name)):
            return cost
    raise ValueError(f"There is no cost named {name!r}. Choose from: {', '.join(_BUILT_IN)}.")
