"""What a program can say beyond the calls in OpInfo: Python's operators, and a few more ops."""

from harness.ops.op import Op

_ARITHMETIC = {
    "+": "add", "-": "sub", "*": "mul", "/": "div", "//": "floor_divide", "%": "remainder",
    "**": "pow", "@": "matmul", "&": "bitwise_and", "|": "bitwise_or", "^": "bitwise_xor",
}  # fmt: skip
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_SELF = ("self",)
_STRIDED = ("self", "size", "stride", "storage_offset")
GETITEM, SETITEM, SET_DATA = "{}[{}]", "{}[{}] = {}", "{}.data = {}"

OPS = (
    *(Op(f"aten::{op}", (f"{{}} {sign} {{}}",)) for sign, op in _COMPARISONS.items()),
    *(Op(f"aten::{op}", (f"{{}} {sign} {{}}",)) for sign, op in _ARITHMETIC.items()),
    *(
        Op(f"aten::{op}_", (f"{{}} {sign}= {{}}",), ("self", "other"), _SELF)
        for sign, op in _ARITHMETIC.items()
    ),
    Op("operator::lshift", ("{} << {}",)),
    Op("operator::rshift", ("{} >> {}",)),
    Op("aten::neg", ("-{}",)),
    Op("aten::bitwise_not", ("~{}",)),
    Op("operator::getitem", (GETITEM,), ("self", "index")),
    Op("operator::setitem", (SETITEM,), ("self", "index", "value"), _SELF),
    Op("aten::set_data", (SET_DATA,), ("self", "new_data"), _SELF),
    Op("aten::data", ("{}.data",)),
    Op("torch::shape", ("{}.shape",)),
    Op("torch::tensor", ("torch.tensor",)),
    Op("aten::detach", (".detach",)),
    Op("aten::relu", (".relu",)),
    Op("aten::relu_", (".relu_",), _SELF, _SELF),
    Op("aten::as_strided", (".as_strided",), _STRIDED),
    Op("aten::as_strided_", (".as_strided_",), _STRIDED, _SELF),
    Op("aten::slice_scatter", (".slice_scatter",), ("self", "src", "dim", "start", "end", "step")),
    Op("aten::copy_", (".copy_",), ("self", "src"), _SELF),
    Op("aten::resize_", (".resize_",), ("self", "size"), _SELF),
    Op("aten::set_", (".set_",), ("self", "src"), _SELF),
    *(
        Op(f"aten::_foreach_{op}", (f"torch._foreach_{op}",))
        for op in ("add", "sub", "mul", "maximum")
    ),
    *(
        Op(f"aten::_foreach_{op}_", (f"torch._foreach_{op}_",), ("self", "other"), _SELF)
        for op in ("add", "sub", "mul", "maximum", "copy")
    ),
)
