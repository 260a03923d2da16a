# A custom op's kernel runs with autocast off, so it returns another dtype than in eager.
import torch

def _custom_op0_kernel(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
    v0 = torch.nn.functional.linear(a, b, c)
    return v0.clone(memory_format=torch.contiguous_format)

_custom_op0 = torch.library.custom_op("generated::op_8480bc55", _custom_op0_kernel, mutates_args=[])
_custom_op0.register_fake(_custom_op0_kernel)

def fn(a, b, c):
    v0 = _custom_op0(a, b, c)
    return v0

def run(f):
    a = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    b = torch.tensor([[11.0, 12.0], [13.0, 14.0]])
    c = torch.tensor([21.0, 22.0])
    with torch.autocast("cpu", torch.bfloat16):
        result = f(a, b, c)
    return result.dtype

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
assert actual == expected, f"{actual=}\n{expected=}"
