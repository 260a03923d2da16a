"""Every property by name. Filters, tables, signatures and the reducer all read this."""

from harness.ir.case import Case
from harness.ir.properties.descriptive import DESCRIPTIVE
from harness.ir.properties.property import Topic
from harness.ir.properties.traits import TRAITS

PROPERTIES = TRAITS | DESCRIPTIVE
_IN_OTHER_TABLES = (Topic.LAYOUT, Topic.SHARING, Topic.DTYPE, Topic.RANK)
# The rows of the feature table.
FEATURES = {name: each for name, each in PROPERTIES.items() if each.topic not in _IN_OTHER_TABLES}
PHRASES = {name: each.phrase for name, each in PROPERTIES.items()}
BY_PRODUCTS = {name for name, each in PROPERTIES.items() if each.is_by_product}


def has(case: Case, name: str) -> bool:
    """Opaque code has none that we know of."""
    return case.data is not None and PROPERTIES[name].is_in(case.data)


def traits_in(case: Case) -> list[str]:
    return [name for name in TRAITS if has(case, name)]


def features_in(case: Case) -> list[str]:
    return [name for name in FEATURES if has(case, name)]
