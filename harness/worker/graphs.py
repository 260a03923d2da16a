"""The graphs that dynamo captures from a case file, as cases that the reducer can take apart."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx

from harness.errors import SkipError
from harness.ir.case import Case, GeneratedCase
from harness.ir.case_data import Context
from harness.ir.edits.steps import rewritten
from harness.ir.programs.program import Program
from harness.ir.tensors.dtypes import REAL
from harness.ir.tensors.inputs import Call, Lazy, Storage, View
from harness.worker.custom_ops.variations import MOST_VALUES, fill_like
from harness.worker.fx_programs import program_of
from harness.worker.oracle.calls.caller import Caller, Direct
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.loading import describe_error, load
from harness.worker.oracle.calls.sequence import sequence
from harness.worker.oracle.contract import Contract
from harness.worker.oracle.tensors import dtype_name, layout_of, storage_key

_MOST_GRAPHS = 12


def captured_cases(case: Case) -> tuple[GeneratedCase, ...]:
    """Raises SkipError if no program can say what any of them does."""
    loaded = load(case.code, case.path)
    calls: dict[tuple[Program, Context], list[Call]] = {}
    obstacles = ["dynamo captures no graph"]

    def backend(module: fx.GraphModule, _: Any) -> Callable[..., Any]:
        def run(*inputs: Tensor) -> Any:
            try:
                calls.setdefault((_program(module, inputs), _context()), []).append(_call(inputs))
            except Exception as error:  # a program has its limits, and tracing may fail
                obstacles.append(describe_error(error))
            return module(*inputs)

        return run

    torch.compiler.reset()
    compiled = torch.compile(loaded.fn, backend=backend, dynamic=False)
    contract, given = Contract(gradients=False), loaded.make_calls()
    caller = Caller(loaded.fn, loaded, Direct(compiled), contract)
    for turn in sequence(loaded, contract, len(given)):
        with contextlib.suppress(Exception):  # which is the bug, perhaps
            caller.make(turn, Frame.of(given[turn.call]))
    cases = []
    for (program, context), made in list(calls.items())[:_MOST_GRAPHS]:
        gradient, dynamic = "dense" if loaded.backward else "", bool(loaded.options.get("dynamic"))
        try:
            whole = GeneratedCase(program, tuple(made), gradient, dynamic, context)  # type: ignore[arg-type]
            cases.append(rewritten(whole, program.nodes, program.outputs) or whole)
        except ValueError as error:
            obstacles.append(str(error))
    if not cases:
        raise SkipError(obstacles[-1])
    return tuple(cases)


def _context() -> Context:
    if torch.is_inference_mode_enabled():
        return "inference_mode"
    return "" if torch.is_grad_enabled() else "no_grad"


def _program(module: fx.GraphModule, inputs: Sequence[Tensor]) -> Program:
    """In the user's own words if the registry has them all, and otherwise in ATen's."""
    try:
        return program_of(module.graph)
    except ValueError:
        with torch.no_grad():
            traced = make_fx(module, pre_dispatch=True)(*(x.clone() for x in inputs))
        return program_of(traced.graph)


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
