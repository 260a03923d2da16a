"""Plants one fault inside inductor: the one of `FAULTS` that `COMPILER_FAULT` names."""

import os

# For each: its location, and three ops that lead there.
FAULTS = {
    "expm1": ("lowering aten.expm1", "expm1 elu celu"),
    "erf": ("lowering aten.erf", "erf gelu ndtr"),
    "log1p": ("lowering aten.log1p", "log1p softplus logsigmoid"),
    "rev": ("lowering prims.rev", "flip flipud rot90"),
    "rsqrt": ("lowering aten.rsqrt", "rsqrt layer_norm group_norm"),
    "clamp": ("decomposition aten.clamp", "hardtanh hardsigmoid hardswish"),
    "softmax": ("decomposition aten._softmax", "softmax softmin masked.softmax"),
    "log_softmax": ("decomposition aten._log_softmax", "log_softmax masked.log_softmax cross_entropy"),
    "tanh": ("pattern tanh_as_sine", "tanh tanhshrink mish"),
    "abs": ("pass remove_noop_ops", "abs softsign l1_loss"),
}  # fmt: skip


def install(location):
    import torch
    from torch._inductor import decomposition, lowering, pattern_matcher
    from torch._inductor.fx_passes import post_grad

    aten, (kind, name) = torch.ops.aten, location.split()
    if kind == "pattern":
        pattern = pattern_matcher.CallFunction(aten.tanh.default, pattern_matcher.Arg())

        @pattern_matcher.register_graph_pattern(pattern, pass_dict=post_grad.pass_patterns[1])
        def tanh_as_sine(match, _):
            match.nodes[0].target = aten.sin.default

    elif kind == "pass":
        post_grad.noop_registry[aten.abs.default] = (lambda _: True, 0)
    else:
        op = getattr(getattr(torch.ops, name.split(".")[0]), name.split(".")[1]).default
        table = lowering.lowerings if kind == "lowering" else decomposition.decompositions
        right, add = table[op], lowering.add if kind == "lowering" else torch.add
        table[op] = lambda *args, **kwargs: add(right(*args, **kwargs), 1)
        decomposition.fast_random_decomps.cache_clear()


if os.environ.get("COMPILER_FAULT"):
    install(FAULTS[os.environ["COMPILER_FAULT"]][0])
