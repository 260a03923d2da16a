"""Functions of torch that take a function: control flow, `torch.func` and custom ops."""

from harness.codec import digest
from harness.ir.constructs.construct import Construct, Parts, function, tuple_source

# Carried values must keep their strides, a fake kernel must predict them, and neither may alias.
_DENSE = "{}.clone(memory_format=torch.contiguous_format)"


def _cond(p: Parts) -> list[str]:
    choice = f"torch.cond({p.args[0]}, {p.name}_true, {p.name}_false, {tuple_source(p.operands)})"
    return [*p.function(0, "_true"), *p.function(1, "_false"), p.assigned(choice)]


def _while_loop(p: Parts) -> list[str]:
    (carry, count), (result,) = p.args, p.results
    body = [*p.blocks[0], f"return _i + 1, {_DENSE.format(result)}"]
    start = f"{carry}.new_zeros((), dtype=torch.int64), {_DENSE.format(carry)}"
    loop = f"torch.while_loop(lambda _i, _: _i < {count}, {p.name}, ({start}))[1]"
    return [*function(p.name, ("_i", carry), body), p.assigned(loop)]


def _scan(p: Parts) -> list[str]:
    (carry, rows), (result,) = p.args, p.results
    both = f"return {_DENSE.format(result)}, {result}.clone()"
    body = [f"{carry} = _carry + _row", *p.blocks[0], both]
    scan = f"torch._higher_order_ops.scan({p.name}, {_DENSE.format(carry)}, {rows})[1][-1]"
    return [*function(p.name, ("_carry", "_row"), body), p.assigned(scan)]


def _vmap(p: Parts) -> list[str]:
    mapped = f"torch.func.vmap({p.name})({p.args[1]})[-1]"
    return [*function(p.name, p.args[:1], p.body()), p.assigned(mapped)]


def _grad(p: Parts) -> list[str]:
    body = [*p.blocks[0], f"return {p.results[0]}.sum()"]
    return [*function(p.name, p.args, body), p.assigned(f"torch.func.grad({p.name})({p.args[0]})")]


def _custom_op(p: Parts, returns: str, body: list[str], fake: str) -> list[str]:
    """Its name hashes its kernel, since a process has one table of ops for all its cases."""
    parameters = ", ".join(f"{name}: torch.Tensor" for name in p.operands)
    kernel, (_, *lines) = f"{p.name}_kernel", function("", (), body)
    name = f"generated::op_{digest([parameters, *body])[:8]}"
    op = f'torch.library.custom_op("{name}", {kernel}, mutates_args={[*p.written]})'
    head = f"def {kernel}({parameters}) -> {returns}:"
    return [head, *lines, "", f"{p.name} = {op}", f"{p.name}.register_fake({fake or kernel})"]


def _functional_op(p: Parts) -> list[str]:
    return _custom_op(p, "torch.Tensor", [*p.blocks[0], f"return {_DENSE.format(*p.results)}"], "")


CONSTRUCTS = {
    "cond": Construct("`torch.cond`", _cond, args=1, blocks=2, needs="torch.cond"),
    "while-loop": Construct(
        "`torch.while_loop`", _while_loop, args=2, binds=True, results=1, needs="torch.while_loop"
    ),
    "scan": Construct(
        "`scan`", _scan, args=2, binds=True, results=1, needs="torch._higher_order_ops.scan"
    ),
    "vmap": Construct("`torch.func.vmap`", _vmap, args=2, binds=True, results=1),
    "func-grad": Construct("`torch.func.grad`", _grad, args=1, binds=True, results=1),
    "custom-op": Construct(
        "a custom op",
        lambda p: [p.called(p.name)],
        definition=_functional_op,
        results=1,
        needs="torch.library.custom_op",
    ),
    "mutating-custom-op": Construct(
        "a custom op that writes",
        lambda p: [p.called(p.name)],
        definition=lambda p: _custom_op(p, "None", [*p.blocks[0]], "lambda *_: None"),
        results=0,
        needs="torch.library.custom_op",
    ),
}
