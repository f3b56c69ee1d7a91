"""The objects of the two papers on Approximation Set Coding that the main functions do not already cover."""

from ascjax.coding.finite import boltzmann_weights, finite_capacity, finite_information
from ascjax.costs.hamming import Hamming
from ascjax.exact.enumeration import all_costs
from ascjax.papers.boolean import (
    BooleanSample,
    TruthTable,
    boolean_capacity,
    boolean_costs,
    boolean_information,
    boolean_sample,
    pattern_costs,
)
from ascjax.papers.channel import Channel
from ascjax.papers.entropies import entropies
from ascjax.papers.gamma import approximation_set, gamma_capacity, gamma_information
from ascjax.papers.genes import bic, effective_dimension, gene_protocol, interleaved
from ascjax.preprocessing.mapping import nearest_neighbour, one_to_one
from ascjax.selection.replicates import pairwise_capacities, replicate_notes

__all__ = [
    "BooleanSample",
    "Channel",
    "Hamming",
    "TruthTable",
    "all_costs",
    "approximation_set",
    "bic",
    "boltzmann_weights",
    "boolean_capacity",
    "boolean_costs",
    "boolean_information",
    "boolean_sample",
    "effective_dimension",
    "entropies",
    "finite_capacity",
    "finite_information",
    "gamma_capacity",
    "gamma_information",
    "gene_protocol",
    "interleaved",
    "nearest_neighbour",
    "one_to_one",
    "pairwise_capacities",
    "pattern_costs",
    "replicate_notes",
]
