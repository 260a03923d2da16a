"""Plants faults with narrow triggers, and reports the first generated case that catches each.

    python -m benchmarks.narrow_faults [SEED]

Exits 1 if one survives 400 cases, or if the honest backend raises an alarm that dynamo does not.
"""

import sys

from harness.generate.cases import generate_case
from harness.protocol.requests import Compare
from harness.runner.pool import Pool, default_jobs

CASES = 400


def dims(x):
    return [(n, s) for n, s in zip(x.shape, x.stride(), strict=True) if n > 1]


def is_format(x, name):
    import torch

    return x.is_contiguous(memory_format=getattr(torch, name)) and not x.is_contiguous()


def has_gaps(x):
    return (
        x.dim() > 1 and min(x.shape[-2:]) > 1 and x.stride(-1) == 1 and x.stride(-2) > x.shape[-1]
    )


def shares(x, others):
    return any(
        y is not x and y.untyped_storage().data_ptr() == x.untyped_storage().data_ptr()
        for y in others
    )


# Each takes an input, and what is known of the call: `c.inputs`, `c.ops`, `c.number`, `c.first`.
TRIGGERS = {
    "channels_last_rank_4": lambda x, c: x.dim() == 4 and is_format(x, "channels_last"),
    "channels_last_rank_5": lambda x, c: (
        x.dim() == 5 and x.numel() > 1 and x.shape[1] > 1 and x.stride(1) < min(x.stride()[2:])
    ),
    "strided_tail": lambda x, c: (
        x.dim() and x.shape[-1] > 16 and x.shape[-1] % 16 and x.stride(-1) > 1
    ),
    "dense_tail": lambda x, c: (
        x.dim() and x.shape[-1] > 32 and x.shape[-1] % 16 and x.stride(-1) == 1
    ),
    "transposed_matrix": lambda x, c: (
        x.dim() == 2 and not x.is_contiguous() and x.t().is_contiguous()
    ),
    "padded_rows": lambda x, c: has_gaps(x),
    "step_of_three": lambda x, c: x.dim() == 1 and dims(x) and x.stride(0) == 3,
    "stride_0_innermost": lambda x, c: x.dim() > 1 and x.shape[-1] > 1 and x.stride(-1) == 0,
    "windows_overlap": lambda x, c: (
        len(dims(x)) == 2
        and 0 < 1 + sum((n - 1) * s for n, s in dims(x)) < x.numel()
        and all(s for _, s in dims(x))
    ),
    "odd_stride_on_size_1": lambda x, c: (1, 100) in zip(x.shape, x.stride(), strict=True),
    "scalar_at_offset": lambda x, c: x.dim() == 0 and x.storage_offset(),
    "aligned_offset": lambda x, c: (
        x.is_contiguous() and x.storage_offset() and not x.storage_offset() % 16
    ),
    "unaligned_half": lambda x, c: (
        x.element_size() == 2 and x.is_floating_point() and x.storage_offset() % 8
    ),
    "empty_inner_dim": lambda x, c: x.dim() > 1 and x.shape[0] > 0 and not x.numel(),
    "strided_bool": lambda x, c: str(x.dtype) == "torch.bool" and not x.is_contiguous(),
    "strided_bytes": lambda x, c: (
        str(x.dtype) in ("torch.int8", "torch.uint8") and not x.is_contiguous()
    ),
    "conjugate_bit": lambda x, c: x.is_conj(),
    "negative_bit": lambda x, c: x.is_neg(),
    "nan": lambda x, c: x.is_floating_point() and x.isnan().any(),
    "negative_zero": lambda x, c: x.is_floating_point() and ((x == 0) & x.signbit()).any(),
    "integer_beyond_float32": lambda x, c: (
        str(x.dtype) in ("torch.int32", "torch.int64") and (x > 2**24).any()
    ),
    "shared_and_written": lambda x, c: (
        x.numel() and shares(x, c.inputs) and any(op.endswith("_") for op in c.ops)
    ),
    "second_call_moved": lambda x, c: (
        c.number > 1 and x is c.inputs[0] and x.storage_offset() != c.first
    ),
    "strided_leaf": lambda x, c: x.requires_grad and not x.is_contiguous(),
    "strided_matmul": lambda x, c: "matmul" in c.ops and not x.is_contiguous(),
    "strided_index": lambda x, c: (
        str(x.dtype) == "torch.int64"
        and not x.is_contiguous()
        and len(c.inputs) > 1
        and c.inputs[0].is_floating_point()
    ),
    "honest": lambda x, c: False,
}


def backend_with(trigger):
    def backend(module, _):
        import types

        import torch

        nodes = [node for node in module.graph.nodes if node.op.startswith("call")]
        call = types.SimpleNamespace(
            ops=[getattr(n.target, "__name__", n.target) for n in nodes], number=0
        )

        def run(*arguments):
            call.inputs = [x for x in arguments if torch.is_tensor(x) and not x._is_zerotensor()]
            call.number += 1
            if call.number == 1 and call.inputs:
                call.first = call.inputs[0].storage_offset()
            fires = any(trigger(x, call) for x in call.inputs)
            outputs = module.forward(*arguments)
            return [spoiled(y) if fires and torch.is_tensor(y) else y for y in outputs]

        return run

    return backend


def spoiled(x):
    """One wrong element, the last. An empty result gets a wrong shape."""
    if not x.numel():
        return x[None]
    wrong = x.clone() if x._base is None else x.detach().clone()
    last = (-1,) * x.dim()
    wrong[last] = ~x[last] if str(x.dtype) == "torch.bool" else x.detach()[last] * 2 + 3
    return wrong


def __getattr__(name):
    if name not in TRIGGERS:
        raise AttributeError(name)
    return backend_with(TRIGGERS[name])


def first_catch(pool, name, cases):
    """Only a `wrong` verdict counts, and only where dynamo alone is right."""
    backend = f"benchmarks.narrow_faults:{name}"
    try:
        for index, case in enumerate(cases):
            verdict = pool.ask(Compare(case, backend))
            alarm = verdict.severity == "wrong" or (
                name == "honest" and (verdict.diffs or verdict.status == "harness-error")
            )
            if alarm and not pool.ask(Compare(case, "dynamo")).diffs:
                return name, index
        return name, None
    finally:
        pool.stop(backend)


def main(seed="0"):
    cases = [generate_case(int(seed), index) for index in range(CASES)]
    with Pool(default_jobs()) as pool:
        found = dict(pool.each(lambda name: first_catch(pool, name, cases), reversed(TRIGGERS)))
    for name in TRIGGERS:
        print(f"{name:24} {'never' if found[name] is None else f'case {found[name]}'}")
    return found.pop("honest") is not None or None in found.values()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
