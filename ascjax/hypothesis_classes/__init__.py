"""Hypothesis classes whose log Z is known in closed form."""

from ascjax.hypothesis_classes.base import HypothesisClass
from ascjax.hypothesis_classes.kernels import RBF, Matern
from ascjax.hypothesis_classes.location import Location
from ascjax.hypothesis_classes.regression import KernelRegression, LinearRegression
from ascjax.hypothesis_classes.subspace import LowRank
from ascjax.hypothesis_classes.trees import SpanningTrees

__all__ = [
    "RBF",
    "HypothesisClass",
    "KernelRegression",
    "LinearRegression",
    "Location",
    "LowRank",
    "Matern",
    "SpanningTrees",
]
