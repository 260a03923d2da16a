"""Rewrites the op registry's entries and samples from the installed torch's OpInfo database.

    pip install expecttest && python -m tools.extract_catalogue

Every sample that is kept has been run in eager, as the text that is stored, with every listed type.
"""

import functools
import itertools
import json
import math
import multiprocessing
import random
import re
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo
from torch.utils._pytree import tree_leaves, tree_map_only

from harness.codec import encode
from harness.ir.tensors.dtypes import INEXACT
from harness.ir.tensors.inputs import Storage
from harness.ir.tensors.source import storage_source
from harness.ops import registry
from harness.ops.samples import LETTERS, Operand, Result, Sample
from harness.worker.oracle.tensors import dtype_name, layout_of
from tools.op_entries import entries
from tools.spelling import UnspellableError, spellings

MOST_SAMPLES, MOST_VARIANTS, MOST_VALUES, MOST_ELEMENTS = 12, 6, 130, 2400
# They need a property of their values, such as symmetry or order, that they do not check.
STRUCTURED = re.compile(
    r"chol|inverse|(\.|p|tensor)inv|solve|eig|svd|(^|\.)lu|ldl|(^|\.|m)qr$|det$|lstsq|householder|matrix_(rank|power)"
    r"|cond$|geqrf|searchsorted|bucketize|histogram|pca|multinomial|ctc|masked_scatter|bincount"
    r"|batch_norm|instance_norm|nll_loss|cross_entropy|kl_div|margin|embedding_loss|_shift$|^cov$"
)
# The generator's own rules do these, because it has to follow their effects on a storage.
OWN_RULES = re.compile(r"^(resize_|resize_as_|__getitem__|as_strided)$")
# An argument names the type of their operands, so no other type is valid with it.
TYPED_BY_ARGUMENT = {"_softmax_backward_data"}
DATA_DEPENDENT = re.compile(
    r"nonzero|argwhere|unique|masked_select|bincount|repeat_interleave|one_hot|lstsq"
)


def evaluate(call, tensors):
    torch.manual_seed(42)
    return eval(
        call.format(*(f"x[{at}]" for at in range(len(tensors)))), {"torch": torch, "x": tensors}
    )


def attempt(call, tensors):
    try:
        result = evaluate(call, tensors)
    except Exception:
        return None
    return None if callable(result) or result is NotImplemented else result


def copies(tensors):
    return [tensor.detach().clone() for tensor in tensors]


def tensors_in(result):
    return [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]


@functools.cache
def filled(dtype, size, fill, seed):
    return eval(storage_source(Storage(dtype, size, fill, seed)), {"torch": torch})


def build(operands, dtype, seed=0):
    def one(at, operand):
        own = operand.dtype or dtype
        if operand.values:
            return torch.tensor(operand.values).to(getattr(torch, own)).view(operand.shape)
        return (
            filled(own, math.prod(operand.shape), operand.fill, seed + at)
            .clone()
            .view(operand.shape)
        )

    return [one(at, operand) for at, operand in enumerate(operands)]


def is_finite(result):
    return all(tensor.to_dense().isfinite().all() for tensor in tensors_in(result))


def choose_values(name, call, tensors, dtype, expected):
    """The freest values that the op accepts, and from which it computes finite results."""

    def operand(tensor, fill):
        own = dtype_name(tensor.dtype)
        free = fill and (own == dtype or own == "bool")
        flat = [] if free else (tensor.real if tensor.is_complex() else tensor).flatten().tolist()
        values = tuple(float(f"{v:.5g}") if isinstance(v, float) else int(v) for v in flat)
        return Operand(
            tuple(tensor.shape),
            "" if own == dtype else own,
            fill if free and own == dtype else "mixed",
            values,
            not tensor.requires_grad,
        )

    for fill in (
        ("",) if STRUCTURED.search(name) else ("mixed", "positive", "unit", "above-one", "")
    ):
        operands = tuple(operand(tensor, fill) for tensor in tensors)
        values = [value for operand in operands for value in operand.values]
        if len(values) > MOST_VALUES or not all(map(math.isfinite, values)):
            continue
        results = [attempt(call, build(operands, dtype, seed)) for seed in (0, 5, 11)]
        if all(
            r is not None and (is_finite(r) or not is_finite(expected) or not fill) for r in results
        ):
            return operands
    return None


def described(result, dtype):
    parts = [result] if isinstance(result, torch.Tensor) else result
    if (
        not isinstance(parts, list | tuple)
        or len(parts) > 4
        or len(tensors_in(parts)) != len(parts)
    ):
        return ()
    if len(parts) == 1 and parts is result:
        return ()
    return tuple(
        Result(tuple(part.shape), "" if dtype_name(part.dtype) == dtype else dtype_name(part.dtype))
        for part in parts
    )


def runs_backward(sample, dtype):
    given = build(sample.operands, dtype)
    leaves = [
        x.requires_grad_()
        for x, o in zip(given, sample.operands, strict=True)
        if not (o.constant or o.dtype)
    ]
    try:
        roots = [root for root in tensors_in(evaluate(sample.call, given)) if root.requires_grad]
        torch.autograd.grad(
            roots, leaves, [torch.ones_like(root) for root in roots], allow_unused=True
        )
    except Exception:
        return False
    return bool(roots)


def measured(op, sample, dtype):
    """`sample` with all that running it shows, or None if it does not run."""
    given = build(sample.operands, dtype)
    result = attempt(sample.call, given)
    parts = tensors_in(result)
    if result is None or any(
        p.layout != torch.strided or dtype_name(p.dtype) not in LETTERS for p in parts
    ):
        return None
    if any(part.numel() > 4 * MOST_ELEMENTS or part.dim() > 6 for part in parts):
        return None
    pairs = zip(sample.operands, given, build(sample.operands, dtype), strict=True)
    operands = tuple(replace(o, written=not torch.equal(now, was)) for o, now, was in pairs)
    results = () if DATA_DEPENDENT.search(op.name) else described(result, dtype)
    view = any(torch._C._is_alias_of(part, x) for part in parts for x in given)
    if view and not all(
        torch._C._is_alias_of(part, given[0]) and not layout_of(part).is_expanded for part in parts
    ):
        results = ()
    whole_numbers = all(
        o.dtype or (o.fill in ("mixed", "positive") and not o.values) for o in operands
    )
    same, promoted, differentiable = "", "", ""
    for other in LETTERS:
        if getattr(torch, other) not in op.supported_dtypes("cpu"):
            continue
        if other != dtype and op.name in TYPED_BY_ARGUMENT:
            continue
        if other != dtype and other not in INEXACT and not whole_numbers:
            continue
        found = attempt(sample.call, build(operands, other))
        if found is None or any(
            dtype_name(part.dtype) not in LETTERS for part in tensors_in(found)
        ):
            continue
        wanted = [(r.shape, r.dtype or other) for r in results]
        got = [(r.shape, r.dtype or other) for r in described(found, other)]
        same, promoted = (
            (same + LETTERS[other], promoted)
            if got == wanted
            else (same, promoted + LETTERS[other])
        )
        if other in INEXACT and op.supports_autograd and runs_backward(sample, other):
            differentiable += LETTERS[other]
    sample = replace(
        sample,
        operands=operands,
        dtypes=same,
        promoted=promoted,
        differentiable=differentiable,
        results=results,
        view=view,
    )
    return with_forms(op, sample, dtype) if same + promoted else None


def with_forms(op, sample, dtype):
    """Keeps the in-place and out= forms only if they work with every type."""
    names = [name for name, letter in LETTERS.items() if letter in sample.dtypes]
    fits = (
        sample.results == (Result(sample.operands[0].shape),)
        and not sample.view
        and not sample.operands[0].dtype
    )

    def writes(name):
        given = build(sample.operands, name)
        return (
            attempt(sample.in_place, given) is given[0]
            and given[0].shape == sample.operands[0].shape
        )

    def fills(name):
        outs = [torch.zeros(r.shape, dtype=getattr(torch, r.dtype or name)) for r in sample.results]
        slots = ", ".join(f"{{{len(sample.operands) + at}}}" for at in range(len(outs)))
        return (
            attempt(f"{sample.call[:-1]}, out=({slots}))", [*build(sample.operands, name), *outs])
            is not None
        )

    out = (
        op.supports_out and sample.results and sample.call.startswith("torch.") and not sample.view
    )
    return replace(
        sample,
        in_place=sample.in_place if fits and names and all(map(writes, names)) else "",
        out=bool(out and names and all(map(fills, names))),
    )


def converted(op, original, dtype):
    try:
        calls, in_place, tensors = spellings(op.name, original)
        torch.manual_seed(42)
        arguments, keywords = tree_map_only(
            torch.Tensor,
            lambda x: x.detach().clone(),
            ((original.input, *original.args), original.kwargs),
        )
        expected = op(*arguments, **keywords)
    except Exception:
        return None
    if not 0 < len(tensors) <= 6 or any(x.numel() > MOST_ELEMENTS or x.dim() > 6 for x in tensors):
        return None
    shapes = [x.shape for x in tensors_in(expected)]
    for call in calls:
        result = attempt(call, copies(tensors))
        if result is not None and [x.shape for x in tensors_in(result)] == shapes:
            operands = choose_values(op.name, call, tensors, dtype, expected)
            return operands and measured(op, Sample(call, operands, "", in_place=in_place), dtype)
    return None


def varied(samples, rng):
    """Different kinds of arguments first, and among those the larger tensors."""
    groups = defaultdict(list)
    for sample in rng.sample(samples, len(samples)):
        try:
            calls, _, tensors = spellings("op", sample)
        except UnspellableError:
            continue
        form = (re.sub(r"[2-9]|\d\d+", "N", calls[0]), *(min(x.dim(), 2) for x in tensors))
        groups[form].append(sample)
    ordered = sorted(groups.items(), key=lambda item: 0 in item[0][1:])
    return filter(None, itertools.chain(*itertools.zip_longest(*(group for _, group in ordered))))


def resized(op, samples, dtype, rng):
    """The same calls on sizes next to the vector width, on size 1, and on empty dims."""
    free = [s for s in samples if not s.any_shape and not any(o.values for o in s.operands)]
    for new in (17, 0, 33, 1, 9, 0, 18, 16) * 3 if free else ():
        sample = rng.choice(free)
        old = rng.choice([size for operand in sample.operands for size in operand.shape] or [0])
        only_first = rng.random() < 0.4

        def shape_of(operand, old=old, new=new, only_first=only_first):
            return tuple(
                new if n == old and not (only_first and d) else n
                for d, n in enumerate(operand.shape)
            )

        operands = tuple(replace(operand, shape=shape_of(operand)) for operand in sample.operands)
        if old > 1 and all(math.prod(operand.shape) <= MOST_ELEMENTS for operand in operands):
            yield measured(op, replace(sample, operands=operands), dtype)


def extract(number, with_variants):
    op = op_db[number]
    supported = [
        name
        for name in ("float32", "int64", "complex64", "bool")
        if getattr(torch, name) in op.supported_dtypes("cpu")
    ]
    if not supported or OWN_RULES.match(op.name):
        return []
    dtype, rng = supported[0], random.Random(op.full_name)
    originals = op.sample_inputs(
        "cpu", getattr(torch, dtype), requires_grad=dtype in INEXACT and op.supports_autograd
    )
    tried = itertools.islice(varied(list(itertools.islice(originals, 1500)), rng), 5 * MOST_SAMPLES)
    samples = list(
        itertools.islice(filter(None, (converted(op, s, dtype) for s in tried)), MOST_SAMPLES)
    )
    if isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo):
        level = [
            s
            for s in samples
            if all(
                (o.shape, o.dtype, o.values) == (s.operands[0].shape, "", ()) for o in s.operands
            )
        ]
        level = [
            s
            for s in level
            if s.results
            and s.results[0].shape == s.operands[0].shape
            and math.prod(s.operands[0].shape) > 1
        ]
        level = [s for s in level if "channels_last" not in s.call]
        level.sort(key=lambda s: math.prod(s.operands[0].shape))
        samples = [
            replace(s, any_shape=True) for s in {s.call: s for s in level}.values()
        ] or samples
    variants = filter(None, resized(op, samples, dtype, rng)) if with_variants else ()
    return list(dict.fromkeys([*samples, *itertools.islice(variants, MOST_VARIANTS)]))


def isolated(number):
    """Eager itself crashes on some sizes, which then must not cost the op."""
    for with_variants in (True, False):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            try:
                return process.submit(extract, number, with_variants).result()
            except Exception as error:
                print(f"{op_db[number].full_name}: {error!r:.150}")
    return []


def save(path, rows):
    path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


def save_entries(samples):
    """Entries are only ever added, so that every stored case still loads."""
    rows = {row[0]: row for row in map(json.loads, registry.OPINFO.read_text().splitlines())}
    rows |= {row[0]: row for label in samples for row in entries(label, samples[label])}
    save(registry.OPINFO, (rows[name] for name in sorted(rows)))


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    found = defaultdict(list)
    for number, op in enumerate(op_db):
        found[op.name] += isolated(number)
    kept = {name: samples for name, samples in sorted(found.items()) if samples}
    save(registry.SAMPLES, ([name, encode(samples)] for name, samples in kept.items()))
    save_entries(kept)
    print(
        f"{len(kept)} ops, {sum(map(len, kept.values()))} samples; none for {sorted(found.keys() - kept.keys())}"
    )


if __name__ == "__main__":
    main()
