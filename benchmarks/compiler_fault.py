"""Plants one fault inside inductor: the one of `FAULTS` that `COMPILER_FAULT` names."""

import os

# For each: its location, and three ops that lead there.
FAULTS = {
    "sigmoid": ("lowering aten.sigmoid", "sigmoid nn.functional.silu nn.functional.glu"),
    "erf": ("lowering aten.erf", "erf nn.functional.gelu ndtr"),
    "log1p": ("lowering aten.log1p", "log1p nn.functional.softplus nn.functional.logsigmoid"),
    "rev": ("lowering prims.rev", "flip flipud rot90"),
    "rsqrt": ("lowering aten.rsqrt", "rsqrt nn.functional.layer_norm nn.functional.group_norm"),
    "clamp": ("decomposition aten.clamp", "clamp nn.functional.hardsigmoid nn.functional.hardswish"),
    "softmax": ("decomposition aten._softmax", "softmax nn.functional.softmin masked.softmax"),
    "elu": ("decomposition aten.elu", "nn.functional.elu nn.functional.selu nn.functional.celu"),
    "tanh": ("pattern tanh_as_sine", "tanh nn.functional.tanhshrink nn.functional.mish"),
    "abs": ("post-grad pass remove_noop_ops", "abs nn.functional.softsign nn.functional.l1_loss"),
}  # fmt: skip


def install(location):
    import torch
    from torch._inductor import decomposition, lowering, pattern_matcher
    from torch._inductor.fx_passes import post_grad

    aten, (kind, name) = torch.ops.aten, location.rsplit(" ", 1)
    if kind == "pattern":
        pattern = pattern_matcher.CallFunction(aten.tanh.default, pattern_matcher.Arg())

        @pattern_matcher.register_graph_pattern(pattern, pass_dict=post_grad.pass_patterns[1])
        def tanh_as_sine(match, _):
            match.nodes[0].target = aten.sin.default

    elif kind == "post-grad pass":
        post_grad.register_noop_decomp(aten.abs)(lambda _: True)
    else:
        op = getattr(getattr(torch.ops, name.split(".")[0]), name.split(".")[1]).default
        table = lowering.lowerings if kind == "lowering" else decomposition.decompositions
        right, add = table[op], lowering.add if kind == "lowering" else torch.add
        table[op] = lambda *args, **kwargs: add(right(*args, **kwargs), 1)
        decomposition.fast_random_decomps.cache_clear()


if os.environ.get("COMPILER_FAULT"):
    install(FAULTS[os.environ["COMPILER_FAULT"]][0])
