"""ONNX Runtime as a torch.compile backend. It needs onnxruntime and onnxscript.

stridediff run -b benchmarks.own_code.ort_backend:compile_graph --cases 300
"""

import onnxruntime
import torch
from onnxscript.function_libs.torch_lib import ops, registration  # noqa: F401 (ops fills the registry)

TRANSLATED = [name for name in registration.default_registry if name.startswith("aten::")]


def compile_graph(graph, example_inputs):
    copies = tuple(x.detach().clone() for x in example_inputs)
    exported = torch.onnx.export(graph, copies, dynamo=True, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.model_proto.SerializeToString(), options)
    names = [value.name for value in session.get_inputs()]

    def run(*inputs):
        arrays = (x.detach().resolve_neg().numpy().copy() for x in inputs)
        outputs = session.run(None, dict(zip(names, arrays, strict=True)))
        return [torch.from_numpy(output) for output in outputs]

    return run


compile_graph.stridediff = {
    "layout": "none",
    "aliasing": False,
    "gradients": False,
    "input_metadata": False,
    "unsupported": ["NOT_IMPLEMENTED", "No ONNX function found", "INVALID_GRAPH"],
    "only": ["float32", "int64", *TRANSLATED],
    "without": [
        "write",
        "dynamic-shapes",
        "backward",
        "feed-back",
        "as_strided",
        "autocast",
        "autocast-block",
        "custom-op",
    ],
}
