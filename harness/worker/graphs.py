"""A case file's function as a program of ATen ops, which the reducer can take apart."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from harness.errors import SkipError
from harness.ir.case import Case, Context, GeneratedCase
from harness.ir.dtypes import REAL
from harness.ir.external import External
from harness.ir.inputs import Call, Lazy, Storage, View
from harness.ir.node import Node, Var, call, external_call
from harness.ir.program import Program
from harness.ir.program_edits import rewritten
from harness.ops.spellings import GETITEM
from harness.oracle.loading import Loaded, describe_error, load
from harness.oracle.tensors import dtype_name, layout_of, storage_key, tensors_in
from harness.worker.op_samples import declared_writes, literal
from harness.worker.op_variations import MOST_VALUES, fill_like

_USUAL = {"device": torch.device("cpu"), "layout": torch.strided, "pin_memory": False}


def captured_case(case: Case) -> GeneratedCase:
    """The graph of the first call. Raises SkipError if a program cannot say what that does."""
    loaded = load(case.code, case.path)
    try:
        return _captured(loaded)
    except Exception as error:  # tracing runs the user's code, and a program has its limits
        raise SkipError(describe_error(error)) from None


def _captured(loaded: Loaded) -> GeneratedCase:
    leaves, tree = pytree.tree_flatten(loaded.make_calls()[0])

    def flat(*tensors: Tensor) -> list[Tensor]:
        given = iter(tensors)
        arguments = [next(given) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        return tensors_in(loaded.fn(*pytree.tree_unflatten(arguments, tree)))

    with loaded.context(0):
        context: Context = "" if torch.is_grad_enabled() else "no_grad"
        context = "inference_mode" if torch.is_inference_mode_enabled() else context
    with torch.no_grad():
        module = make_fx(flat, pre_dispatch=True)(*tensors_in(leaves))
    nodes = list(module.graph.nodes)
    held = [node for node in nodes if node.op == "get_attr"]
    members = [operator.attrgetter(str(node.target))(module) for node in held]
    inputs = [*(node for node in nodes if node.op == "placeholder"), *held]
    calls = tuple(_call([*tensors_in(given), *members]) for given in loaded.make_calls())
    names = {node: f"n{at}" for at, node in enumerate(nodes)}
    steps = tuple(s for node in nodes if node.op == "call_function" for s in _steps(node, names))
    outputs = tuple(names[node] for node in nodes[-1].all_input_nodes)
    program = Program(tuple(names[node] for node in inputs), steps, outputs)
    dynamic = bool(loaded.options.get("dynamic"))
    whole = GeneratedCase(program, calls, "dense" if loaded.backward else "", dynamic, context)
    return rewritten(whole, steps, outputs) or whole


def _steps(node: fx.Node, names: dict[fx.Node, str]) -> list[Node]:
    op, source = node.target, node.args[0] if node.args else None
    if op is operator.getitem and isinstance(source, fx.Node):
        if len(source.meta["val"]) == 1:
            return [call(GETITEM, Var(names[source]), 0).into(names[node])]
        names[node] = f"{names[source]}_{node.args[1]}"
        return []
    if not isinstance(op, torch._ops.OpOverload) or op.namespace != "aten":
        raise ValueError(f"it calls {getattr(op, '__name__', op)}, which is no ATen op")

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [*map(plain, value)]
        term = Var(names[value]) if isinstance(value, fx.Node) else literal(value)
        if term is None:
            raise ValueError(f"it passes a {type(value).__name__} to {op}")
        return value if type(value) is int else term  # the op says which are dims or sizes

    keywords = {k: plain(v) for k, v in node.kwargs.items() if k not in _USUAL or v != _USUAL[k]}
    external = External("torch", declared_writes(op), op.is_view)
    step = external_call(f"torch.ops.{op}", external, *map(plain, node.args), **keywords)
    value = node.meta.get("val")
    if step.targets and isinstance(value, Tensor):
        names[node] = step.targets[0]
        return [step]
    if isinstance(value, list | tuple) and len(value) > 1:
        return [step.into(*(f"{names[node]}_{at}" for at in range(len(value))))]
    return [step.into(*[names[node]] * bool(op._schema.returns))]


def _call(tensors: Sequence[Tensor]) -> Call:
    homes = list(dict.fromkeys((storage_key(x), x.dtype) for x in tensors))
    storages: dict[int, Storage] = {}
    views = []
    for x in tensors:
        number, dtype, layout = (
            homes.index((storage_key(x), x.dtype)),
            dtype_name(x.dtype),
            layout_of(x),
        )
        plain = x.detach().resolve_neg()
        size = x.untyped_storage().nbytes() // x.element_size()
        is_index = dtype == "int64" and x.numel() and fill_like(plain) == "positive"
        fill = ("index", number, int(plain.max()) + 1) if is_index else (fill_like(plain), number)
        storages.setdefault(number, Storage(dtype, size, *fill))
        can_hold = dtype in REAL and x.numel() <= MOST_VALUES and not layout.repeats_addresses
        values = plain.flatten().tolist() if can_hold and plain.isfinite().all() else ()
        lazy: Lazy = "conj" if x.is_conj() else "neg" if x.is_neg() else ""
        views.append(View(number, layout, x.requires_grad, lazy, values=(*map(float, values),)))
    return Call(tuple(storages.values()), tuple(views))
