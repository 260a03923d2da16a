from harness.generate.cases import generate_case
from harness.protocol.requests import Load


def test_rendered_source_builds_exactly_the_layouts_of_the_case(pool):
    for index in range(300):
        case = generate_case(7, index)
        built = pool.ask(Load(case, "eager")).calls
        if any(view.lazy == "zero" for view in case.calls[0].views):  # it has no storage
            continue
        assert [list(call) for call in built] == [call.arguments for call in case.calls], index
