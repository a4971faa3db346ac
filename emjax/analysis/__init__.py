"""Analyses of attention, and comparisons between settings, as functions of NumPy arrays."""

from emjax.analysis.attention import (
    attention_discrepancy,
    classify_symbols,
    concepts_by_box,
    concepts_by_weight,
    success_by_class,
    symbol_concept_counts,
    synonyms,
)
from emjax.analysis.statistics import compare, holm

__all__ = [
    "attention_discrepancy",
    "classify_symbols",
    "compare",
    "concepts_by_box",
    "concepts_by_weight",
    "holm",
    "success_by_class",
    "symbol_concept_counts",
    "synonyms",
]
