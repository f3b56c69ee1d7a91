"""The built-in costs, and the classes from which users make their own."""

from ascjax.costs.additive import AdditiveCost
from ascjax.costs.base import Cost, Custom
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

__all__ = [
    "AdditiveCost",
    "BlockModel",
    "Correlation",
    "Cost",
    "Custom",
    "GaussianMixture",
    "Histogram",
    "KMeans",
    "LatentClass",
    "Modularity",
    "NormalisedCut",
    "Pairwise",
    "StudentMixture",
]
