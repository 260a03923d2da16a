"""Python's own control flow, functions and objects, which dynamo has to interpret."""

from collections.abc import Callable

from harness.ir.constructs.construct import Construct, Parts, function, indented


def _branch(condition: str) -> Callable[[Parts], list[str]]:
    def lines(p: Parts) -> list[str]:
        otherwise = ["else:", *indented(p.blocks[1])] if [*p.blocks[1]] != ["pass"] else []
        return [f"if {condition.format(*p.args)}:", *indented(p.blocks[0]), *otherwise]

    return lines


def _list(p: Parts) -> list[str]:
    stored = (f"{p.name}.append({name})" for name in p.results or p.written)
    loaded = (f"{name} = {p.name}[{at}]" for at, name in enumerate(p.results))
    return [f"{p.name}.clear()", *p.blocks[0], *stored, *loaded]


def _dict(p: Parts) -> list[str]:
    stored = (f'{p.name}["{name}"] = {name}' for name in p.results or p.written)
    return [*p.blocks[0], *stored, *(f'{name} = {p.name}.get("{name}")' for name in p.results)]


def _dataclass(p: Parts) -> list[str]:
    stored = f"{p.name}.value = {', '.join(p.results or p.written) or None}"
    return [*p.blocks[0], stored, *([p.assigned(f"{p.name}.value")] if p.results else [])]


def _dataclass_definition(p: Parts) -> list[str]:
    head = ["@dataclasses.dataclass", f"class {p.class_name}:", "    value: object = None"]
    return [*head, "", f"{p.name} = {p.class_name}()"]


def _submodule(p: Parts) -> list[str]:
    arguments = ", ".join(name for name in p.operands if name not in p.held)
    callee = f"self.{p.name}" if p.in_module else p.name
    return [p.assigned(f"{callee}({arguments})")]


def _submodule_definition(p: Parts) -> list[str]:
    parameters = ["self", *(name for name in p.operands if name not in p.held)]
    body = [*(f"{name} = self.{name}" for name in p.held), *p.body()]
    head = [f"class {p.class_name}(torch.nn.Module):"]
    instance = ["", f"{p.name} = {p.class_name}()"] if not p.in_module else []
    return [*head, *indented(function("forward", parameters, body)), *instance]


CONSTRUCTS = {
    "graph-break": Construct(
        "a graph break", lambda p: [*p.blocks[0], "torch._dynamo.graph_break()"]
    ),
    "item": Construct("a branch on `.item()`", _branch("{}.item() > 0"), args=1, blocks=2),
    "data-dependent-if": Construct("a branch on a tensor", _branch("{} > 0"), args=1, blocks=2),
    "if": Construct("a Python conditional", _branch("{}"), args=1, blocks=2),
    "loop": Construct(
        "a loop", lambda p: [f"for _ in range({p.args[0]}):", *indented(p.blocks[0])], args=1
    ),
    "helper": Construct("a helper function", lambda p: [*p.function(0), p.called(p.name)]),
    "closure": Construct(
        "a closure", lambda p: [*function(p.name, (), p.body()), p.assigned(f"{p.name}()")]
    ),
    "list": Construct("a global list", _list, definition=lambda p: [f"{p.name} = []"], state="{}"),
    "dict": Construct(
        "a global dict", _dict, definition=lambda p: [f"{p.name} = {{}}"], state="{}"
    ),
    "dataclass": Construct(
        "a global dataclass",
        _dataclass,
        imports=("dataclasses",),
        definition=_dataclass_definition,
        state="{}.value",
    ),
    "submodule": Construct(
        "a submodule", _submodule, definition=_submodule_definition, holds_members=True
    ),
}
