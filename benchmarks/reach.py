"""Counts the OpInfo ops in generated cases, and those that meet an odd operand.

python -m benchmarks.reach [CASES]
"""

import sys

from harness.generate.cases import generate_case
from harness.ops.op import base_label
from harness.ops.registry import catalogue


def main(count="20000"):
    seen, odd = set(), set()
    for index in range(int(count)):
        case = generate_case(0, index)
        layouts = dict(
            zip(case.program.inputs, (view.layout for view in case.calls[0].views), strict=True)
        )
        for step in case.program.steps:
            seen.add(base_label(step.label))
            operands = [layouts[name] for name in step.reads if name in layouts]
            if any(layout.offset and not layout.is_contiguous for layout in operands):
                odd.add(base_label(step.label))
    names = set(catalogue())
    print(f"{len(names)} ops in the catalogue, {len(seen & names)} in {count} cases")
    print(f"{len(odd & names)} read an input that is both non-contiguous and at a storage offset")


if __name__ == "__main__":
    main(*sys.argv[1:])
