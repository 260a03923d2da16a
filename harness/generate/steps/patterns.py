"""The pieces of real models that compilers recognise and rewrite. Each starts a program."""

from typing import Any

from harness.generate.builder import (
    Builder,
    Value,
    apply,
    assigned,
    indexed,
    require,
    step,
    with_dim,
)
from harness.generate.steps.computations import unary, with_scalar
from harness.generate.steps.parameters import FUNCTIONAL, convolve, image
from harness.ir.tensors.layout import Shape

_ACTIVATIONS = (
    *(".relu", ".tanh", ".sigmoid"),
    *(FUNCTIONAL + name for name in ("gelu", "silu", "hardswish", "leaky_relu")),
)
_EPSILONS = (1e-5, 1e-6, 1e-3, 0.1)


def _heads(builder: Builder, shape: Shape, dtype: str) -> Value:
    """Batch, head, token and feature; often a view of an input that has its tokens first."""
    if builder.rng.random() < 0.6:
        return builder.new_input(shape, dtype)
    x = builder.new_input((shape[0], shape[2], shape[1], shape[3]), dtype)
    return builder.view(apply(".transpose", x, 1, 2), x, shape)


def _queries(builder: Builder) -> Value:
    rng = builder.rng
    shape = builder.batch(), rng.randint(1, 3), rng.choice((1, 2, 3, 5)), rng.choice((4, 8, 16))
    return _heads(builder, shape, builder.float_type())


def _attend(builder: Builder, q: Value, k: Value, v: Value) -> None:
    rng, scores = builder.rng, (*q.shape[:3], k.shape[2])
    masking = rng.choice(("", "causal", "bool", q.dtype))
    mask = None
    if masking not in ("", "causal"):
        shape = rng.choice((scores, scores[2:], (scores[0], 1, 1, scores[3])))
        mask = builder.new_input(shape, masking, constant=True)
    if rng.random() < 0.5:
        options: dict[str, Any] = {"attn_mask": mask} if mask else {}
        options |= {"is_causal": True} if masking == "causal" else {}
        options |= {"scale": 0.3} if rng.random() < 0.3 else {}
        step(builder, FUNCTIONAL + "scaled_dot_product_attention", q, k, v, **options)
        return
    keys = builder.view(apply(".transpose", k, -2, -1), k, (*k.shape[:2], k.shape[3], k.shape[2]))
    x = step(builder, "{} @ {}", q, keys, gives=scores)
    form, factor = rng.choice((("{} / {}", 0.5), ("{} * {}", -0.5)))
    x = step(builder, form, x, round(q.shape[3] ** factor, 4))
    if masking == "bool":
        x = step(builder, ".masked_fill", x, mask, rng.choice((-1e4, float("-inf"))))
    elif mask:
        x = step(builder, "{} + {}", x, mask)
    step(builder, "{} @ {}", step(builder, ".softmax", x, -1), v, gives=q.shape)


def attention(builder: Builder) -> None:
    q = _queries(builder)
    shape = with_dim(q.shape, 2, builder.rng.choice((q.shape[2], 4, 9, 17)))
    _attend(builder, q, _heads(builder, shape, q.dtype), _heads(builder, shape, q.dtype))


def kv_cache(builder: Builder) -> None:
    rng, q = builder.rng, _queries(builder)
    start = rng.randint(0, 4)
    stop = start + q.shape[2]
    shape, by_index = with_dim(q.shape, 2, stop + rng.randint(0, 4)), rng.random() < 0.4
    caches = [builder.new_input(shape, q.dtype, constant=True) for _ in range(2)]
    for cache in caches:
        new = _heads(builder, q.shape, q.dtype)
        if by_index:
            node = apply(
                ".index_copy_", cache, 2, apply("torch.tensor", [*range(start, stop)]), new
            )
        else:
            node = assigned(cache, 2, slice(start, stop), new)
        builder.write(node, cache, new)
    if rng.random() < 0.5:
        shape = with_dim(shape, 2, stop)
        caches = [builder.view(indexed(cache, 2, slice(stop)), cache, shape) for cache in caches]
    _attend(builder, q, *caches)


def conv_batch_norm(builder: Builder) -> None:
    rng = builder.rng
    convolve(builder, image(builder, rng.choice((1, 2, 2, 2))))
    x = builder.values[-1]
    require(x.numel > x.shape[1])  # training needs several values in each channel
    channels = x.shape[1:2]
    mean = builder.new_input(channels, x.dtype, constant=True)
    variance = builder.new_input(channels, x.dtype, fill="positive", constant=True)
    for statistic in (mean, variance):
        statistic.memory.written = statistic.memory.alone = True
    affine = [builder.new_input(channels, x.dtype) for _ in range(2 if rng.random() < 0.6 else 0)]
    options: dict[str, Any] = {
        "training": rng.random() < 0.5,
        "momentum": 0.1,
        "eps": rng.choice(_EPSILONS),
    }
    x = step(builder, FUNCTIONAL + "batch_norm", x, mean, variance, *affine, **options)
    if rng.random() < 0.6:
        step(builder, rng.choice(_ACTIVATIONS), x)


def _tokens(builder: Builder) -> Value:
    length = builder.rng.randint(1, 5)
    middle = (length,) if builder.rng.random() < 0.5 else ()
    return builder.new_input((builder.batch(), *middle, builder.size()), builder.float_type())


def linear_activation(builder: Builder) -> None:
    rng, first = builder.rng, _tokens(builder)
    x = first
    for width in (builder.size(), first.shape[-1])[: rng.choice((1, 1, 2))]:
        weight = builder.new_input((width, x.shape[-1]), x.dtype)
        bias, shape = builder.new_input((width,), x.dtype), (*x.shape[:-1], width)
        if x.rank == 2 and rng.random() < 0.3:
            turned = builder.view(apply(".t", weight), weight, weight.shape[::-1])
            x = step(builder, "torch.addmm", bias, x, turned, gives=shape)
        else:
            x = step(builder, FUNCTIONAL + "linear", x, weight, bias, gives=shape)
        x = step(builder, rng.choice(_ACTIVATIONS), x)
    if x.shape == first.shape:
        step(builder, "{} + {}", x, first)


def normalisation(builder: Builder) -> None:
    rng, kind = builder.rng, builder.rng.choice(("layer", "rms", "group", "by hand"))
    x, eps = image(builder) if kind == "group" else _tokens(builder), rng.choice(_EPSILONS)
    if rng.random() < 0.5:
        x = step(builder, *rng.choice((("{} + {}", x, builder.partner(x)), ("{} * {}", x, 1.5))))
    features = x.shape[1:2] if kind == "group" else x.shape[-1:]
    count = rng.randint(0, 2 if kind in ("layer", "group") else 1)
    affine = [builder.new_input(features, x.dtype) for _ in range(count)]
    if kind == "by hand":
        squares = step(builder, ".pow", x, 2)
        mean = step(builder, ".mean", squares, -1, keepdim=True, gives=(*x.shape[:-1], 1))
        scale = step(builder, ".rsqrt", step(builder, "{} + {}", mean, eps))
        for factor in (scale, *affine):
            x = step(builder, "{} * {}", x, factor)
    else:
        over = rng.choice((1, x.shape[1])) if kind == "group" else features
        step(builder, f"{FUNCTIONAL}{kind}_norm", x, over, *affine, eps=eps)


def rotary_embedding(builder: Builder) -> None:
    rng, x = builder.rng, _queries(builder)
    half, is_interleaved = x.shape[3] // 2, rng.random() < 0.5
    shape = with_dim(x.shape, 3, half)
    angles = builder.new_input(shape[2:], x.dtype, constant=True)
    cos, sin = (step(builder, name, angles) for name in (".cos", ".sin"))
    cuts = (
        [slice(0, None, 2), slice(1, None, 2)]
        if is_interleaved
        else [slice(half), slice(half, None)]
    )
    p, q = (builder.view(indexed(x, 3, cut), x, shape) for cut in cuts)
    parts = [
        step(builder, form, step(builder, "{} * {}", a, cos), step(builder, "{} * {}", b, sin))
        for form, a, b in (("{} - {}", p, q), ("{} + {}", q, p))
    ]
    if is_interleaved:
        pairs = step(builder, "torch.stack", parts, -1, gives=(*shape, 2))
        y = builder.view(apply(".flatten", pairs, -2), pairs, x.shape)
    else:
        y = step(builder, "torch.cat", parts, -1, gives=x.shape)
    if not builder.backward and rng.random() < 0.3:
        builder.write(apply(".copy_", x, y), x, y)


def split_cat(builder: Builder) -> None:
    rng, x = builder.rng, builder.new_input(builder.shape(2), builder.float_type())
    dim = builder.dim(x, at_least=2)
    size = x.shape[dim]
    if size <= 4 and rng.random() < 0.3:
        node, shapes = apply(".unbind", x, dim), [with_dim(x.shape, dim)] * size
    else:
        cuts = sorted(rng.sample(range(1, size), min(size - 1, rng.randint(1, 3))))
        sizes = [stop - start for start, stop in zip((0, *cuts), (*cuts, size), strict=True)]
        node = apply(".split", x, sizes, builder.spell(x, dim))
        shapes = [with_dim(x.shape, dim, n) for n in sizes]
    parts, rule = builder.views(node, x, shapes), rng.choice((unary, with_scalar))
    for at in rng.sample(range(len(parts)), rng.randint(0, len(parts))):
        rule(builder, parts[at])
        parts[at] = builder.values[-1]
    parts = rng.sample(parts, len(parts)) if rng.random() < 0.4 else parts
    join = "torch.cat" if parts[0].rank == x.rank else "torch.stack"
    step(builder, join, parts, builder.spell(x, dim), gives=x.shape)


def optimizer_step(builder: Builder) -> None:
    rng, dtype, kind = builder.rng, builder.float_type(), builder.rng.randrange(3)
    require(not builder.backward)
    rate, decay = rng.choice((0.1, 0.01)), rng.choice((0.9, 0.5))
    shapes = [builder.shape(1) for _ in range(1 + (kind == 2))]
    weights, gradients, means = ([builder.new_input(s, dtype) for s in shapes] for _ in range(3))
    p, g, m = weights[0], gradients[0], means[0]
    if kind == 0:  # SGD with momentum
        builder.write(apply(".mul_", m, decay), m)
        builder.write(apply(".add_", m, g), m, g)
        builder.write(apply(".sub_", p, m, alpha=rate), p, m)
    elif kind == 1:  # Adam
        v = builder.new_input(p.shape, dtype, fill="positive")
        builder.write(apply(".lerp_", m, g, round(1 - decay, 2)), m, g)
        builder.write(apply(".mul_", v, 0.99), v)
        builder.write(apply(".addcmul_", v, g, g, value=0.01), v, g)
        root = step(builder, "{} + {}", step(builder, ".sqrt", v), 1e-3)
        builder.write(apply(".addcdiv_", p, m, root, value=-rate), p, m, root)
    else:  # SGD on lists
        builder.nodes.append(apply("torch._foreach_mul_", means, decay))
        builder.nodes.append(apply("torch._foreach_add_", means, gradients))
        builder.nodes.append(apply("torch._foreach_sub_", weights, means, alpha=rate))
        for x in (*weights, *means):
            builder.note_write(x, *(y for y in builder.inputs if y is not x))


PATTERNS = {
    "attention": attention,
    "kv-cache": kv_cache,
    "conv-batch-norm": conv_batch_norm,
    "linear-activation": linear_activation,
    "normalisation": normalisation,
    "rotary-embedding": rotary_embedding,
    "split-cat": split_cat,
    "optimizer-step": optimizer_step,
}
