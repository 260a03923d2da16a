"""What one would write without stridediff: compile each case file in turn, and compare its results.

    python -m benchmarks.plain_loop FOLDER

It prints its CPU-seconds, start-up included. A case that kills the process is not run again, and a
new process goes on after it.
"""

import contextlib
import inspect
import os
import resource
import runpy
import sys
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves


def cpu_seconds():
    both = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in both)


def results(path, compiled):
    case = runpy.run_path(str(path))
    fn = torch.compile(case["fn"], **case.get("COMPILE", {})) if compiled else case["fn"]
    torch.set_num_threads(case.get("INTRA_OP_THREADS", 1))
    context, found = case.get("CONTEXT", contextlib.nullcontext), []
    calls = case["make_calls"]() if "make_calls" in case else [case["make_inputs"]()]
    for index, arguments in enumerate(calls):
        case.get("before_call", lambda _: None)(index)
        with context(index) if inspect.isfunction(context) else context():
            found.append(fn(*arguments))
        outputs = [x for x in tree_leaves(found[-1]) if getattr(x, "requires_grad", False)]
        if case.get("BACKWARD") and outputs:
            torch.autograd.backward(outputs, [torch.ones_like(x) for x in outputs])
            found.append([x.grad for x in arguments if torch.is_tensor(x)])
    return found


def loop(paths, report):
    began = cpu_seconds()
    for path in paths:
        torch._dynamo.reset()
        with contextlib.suppress(Exception):
            torch.testing.assert_close(results(path, True), results(path, False), equal_nan=True)
        now = cpu_seconds()
        print(now - began, file=report, flush=True)
        began = now


def main(folder):
    torch.compile(lambda x: torch.sum(x.t() + 1, 0))(torch.ones(3, 40))
    paths, total = sorted(Path(folder).glob("*.py")), cpu_seconds()
    while paths:
        reading, writing = os.pipe()
        if not os.fork():
            loop(paths, os.fdopen(writing, "w"))
            os._exit(0)
        os.close(writing)
        costs = [float(line) for line in os.fdopen(reading)]
        os.wait()
        paths, total = paths[len(costs) + 1 :], total + sum(costs)
    print(total)


if __name__ == "__main__":
    main(sys.argv[1])
