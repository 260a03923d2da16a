"""Every construct by name. The printer, the generator and triage learn of one from here."""

from harness.discovery import declared_in
from harness.ir.constructs.construct import Construct

CONSTRUCTS: dict[str, Construct] = {
    name: construct
    for declared in declared_in(__package__, "CONSTRUCTS", ("python", "higher_order", "autograd"))
    for name, construct in declared.items()
}
