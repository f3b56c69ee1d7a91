"""Classification of columns by their names."""

import re
from collections.abc import Sequence

_ID_PATTERN = re.compile(r"ids?|identifier|row ?(names?|labels?)|barcode|uuid|accession")
_ENTITY_PATTERN = re.compile(
    r"name|gene|probe|sample|cell|subject|patient|participant|object|item|node|key|code|case|record"
)
_COUNTER_PATTERN = re.compile(
    r"index|idx|row|no|nr|#|obs|unnamed: \d+|index level \d+|(row|sample|case|serial) (number|no|nr)"
)
_NUMBERING_PATTERN = re.compile(
    rf"(?!cell |copy ).+ (nr|no|number|code)|.*nummer|({_ENTITY_PATTERN.pattern}|user|customer)id"
)
_RANK_PATTERN = re.compile(r"\brank(s|ing)?\d*\b")
_DISTANCE_PATTERN = re.compile(r"\b(dist|distances?|dissimilarity|length)\b")
_TIME_PATTERN = re.compile(r"year|date|timestamp")
_LABEL_PATTERN = re.compile(r"label|class|cluster|community")
_WEIGHT_NAMES = ("weight", "weights", "value")
_ENDPOINT_NAMES = ({"source", "target"}, {"from", "to"}, {"src", "dst"}, {"src", "dest"}, {"source", "destination"})


def _normalize_name(name: str) -> str:
    """Convert camelCase, snake_case and dotted names to lowercase words separated by spaces."""
    return re.sub(r"[\s_.\-]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()


def is_id_name(name: str) -> bool:
    """Whether the name is used only for ids."""
    return bool(_ID_PATTERN.fullmatch(_normalize_name(name)))


def suggests_ids(name: str) -> bool:
    words = _normalize_name(name)
    return bool(_ID_PATTERN.fullmatch(words.rpartition(" ")[2]) or _ENTITY_PATTERN.fullmatch(words)) or is_id_name(name)


def suggests_counter(name: str) -> bool:
    return bool(_COUNTER_PATTERN.fullmatch(_normalize_name(name)))


def suggests_numbering(name: str) -> bool:
    """Whether the name is like "customer number", which means ids only if the values are distinct."""
    return bool(_NUMBERING_PATTERN.fullmatch(_normalize_name(name)))


def suggests_rank(name: str) -> bool:
    return bool(_RANK_PATTERN.search(_normalize_name(name)))


def suggests_distance(name: str) -> bool:
    return bool(_DISTANCE_PATTERN.search(_normalize_name(name)))


def suggests_time(name: str) -> bool:
    return bool(_TIME_PATTERN.fullmatch(_normalize_name(name)))


def suggests_label(name: str) -> bool:
    return bool(_LABEL_PATTERN.fullmatch(_normalize_name(name)))


def find_weight_name(names: Sequence[str], is_distance: bool) -> str | None:
    """Return `weight`, or else `value`, in any letter case. If `is_distance`, a name like `distance` comes first."""
    candidates = [name for name in names if is_distance and suggests_distance(name)]
    candidates += [name for name in names if name == "weight"]
    candidates += [name for expected in _WEIGHT_NAMES for name in names if _normalize_name(name) == expected]
    return candidates[0] if candidates else None


def find_endpoint_columns(names: Sequence[str]) -> list[int] | None:
    """Return the two columns named like an edge's endpoints: source and target, from and to, node1 and node2."""
    words = [_normalize_name(name) for name in names]
    for pair in _ENDPOINT_NAMES:
        if pair <= set(words):
            return sorted(map(words.index, pair))
    numbered = [j for j, word in enumerate(words) if re.fullmatch(r"(node|vertex|id) ?[12ab]", word)]
    return numbered if numbered == get_default_endpoint_columns(names) else None


def get_default_endpoint_columns(names: Sequence[str]) -> list[int]:
    """Return the first two columns, not counting the row numbers that R and pandas write first."""
    has_row_numbers = (
        len(names) > 2 and any(names) and (not names[0] or is_id_name(names[0]) or suggests_counter(names[0]))
    )
    return [1, 2] if has_row_numbers else [0, 1]
