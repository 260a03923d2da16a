"""Switches off parts of the compiler by name, and lists the parts that a compilation meets."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any

from harness.protocol.switches import (
    BACKWARD_AUTOCAST,
    DECOMPOSITION,
    FUSION,
    KINDS,
    LOOP_TAILS,
    LOWERING,
    PASS,
    PATTERN,
    VECTOR_CODE,
)
from harness.worker.patches import original, patched

_BISECTOR = "torch._inductor.compiler_bisector:CompilerBisector.disable_subsystem"
_PATTERNS = ("LoweringPatternEntry", "GraphPatternEntry", "ReplacementPatternEntry")
_SKIPS_PASS = "torch.fx.passes.graph_transform_observer:GraphTransformObserver._check_disable_pass"
_RUN_NODE = "torch._inductor.graph:GraphLowering.run_node"
_SETTINGS = {
    BACKWARD_AUTOCAST: ("torch._functorch.config:backward_pass_autocast", "off"),
    LOOP_TAILS: ("torch._inductor.config:cpp.enable_loop_tail_vec", False),
    VECTOR_CODE: ("torch._inductor.config:cpp.simdlen", 1),
    FUSION: ("torch._inductor.scheduler:Scheduler.can_fuse", lambda *_, **__: False),
}


class Switches:
    """`met` fills with the name of each part that is asked to do something, in order."""

    def __init__(self, off: Collection[str]) -> None:
        self._off, self._kinds = off, tuple(kind for kind in KINDS if kind in off)
        self.met: dict[str, None] = {}

    def _is_off(self, name: str) -> bool:
        self.met[name] = None
        return name in self._off or name.startswith(self._kinds)

    @contextlib.contextmanager
    def of_autograd(self) -> Iterator[None]:
        # CompilerBisector's own driver runs every trial in one process, which a crash would end.
        with patched(_BISECTOR, staticmethod(self._disable)), self._set(BACKWARD_AUTOCAST):
            yield

    @contextlib.contextmanager
    def of_inductor(self, *, generates_cpp: bool) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for entry in _PATTERNS:
                target = f"torch._inductor.pattern_matcher:{entry}.apply"
                stack.enter_context(_wrapped(target, self._apply_pattern))
            stack.enter_context(_wrapped(_SKIPS_PASS, self._skips_pass))
            for name in (FUSION, *([LOOP_TAILS, VECTOR_CODE] if generates_cpp else [])):
                stack.enter_context(self._set(name))
            if FUSION in self._off:
                stack.enter_context(_wrapped(_RUN_NODE, _realized))
            yield

    def _set(self, name: str) -> contextlib.AbstractContextManager[None]:
        return patched(*_SETTINGS[name]) if self._is_off(name) else contextlib.nullcontext()

    def _disable(self, _: str, subsystem: str, describe: Callable[[], str] = str) -> bool:
        if subsystem == "decomposition":  # described as <OpOverload(op='aten.add', overload=...
            return self._is_off(DECOMPOSITION + describe().split("'")[1])
        if subsystem == "lowerings":
            node = original("torch._inductor.virtualized:V").graph.current_node
            return self._is_off(f"{LOWERING}{node.target.overloadpacket}")
        return False

    def _skips_pass(self, is_disabled: Callable[[Any], bool], observer: Any) -> bool:
        """By its name alone, since one pass may run on the joint graph and again after it."""
        return is_disabled(observer) or self._is_off(PASS + observer.passname)

    def _apply_pattern(self, apply: Callable[..., None], entry: Any, *match: Any) -> None:
        handler = getattr(entry, "handler", None)
        own = getattr(entry, "pattern_name", None) or getattr(handler, "__name__", None)
        if not self._is_off(f"{PATTERN}{own or f'for {match[-1].target}'}"):
            apply(entry, *match)


def _wrapped(target: str, wrapper: Callable[..., Any]) -> contextlib.AbstractContextManager[None]:
    bound = functools.partial(wrapper, original(target))
    return patched(target, lambda *arguments: bound(*arguments))  # a partial is no method


def _realized(run_node: Callable[..., Any], graph: Any, node: Any) -> Any:
    """Inductor inlines an op into its users long before the scheduler fuses anything."""
    result = run_node(graph, node)
    if isinstance(result, original("torch._inductor.ir:TensorBox")):
        result.realize()
    return result
