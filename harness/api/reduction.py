"""Triage for `harness.check`: the captured graph of each failing row goes through a run of its own."""

import contextlib
from dataclasses import replace
from pathlib import Path

from harness.campaign.budget import Budget
from harness.campaign.execution import Execution
from harness.campaign.generation import Generation
from harness.ir.case import GeneratedCase
from harness.ir.tensors.dtypes import FLOAT
from harness.ir.tensors.inputs import Call
from harness.protocol.requests import CaptureGraphs, Compare
from harness.protocol.verdict import Verdict
from harness.runner.pool import Pool
from harness.store.finding import Assignment, diff_showing, symptom_of
from harness.store.folder import Store
from harness.store.journal import Journal
from harness.store.known import Known, known_for
from harness.store.records import Ending, Entry, Record
from harness.store.run import Run
from harness.triage.session import Triage


class _Quiet:
    def stage(self, text: str, total: int | None = None) -> None: ...
    def row(self, verdict: Verdict) -> None: ...
    def say(self, text: str) -> None: ...


def rerun(pool: Pool, run: Run, rows: list[Verdict]) -> None:
    """Gives each of `rows`, whose failure did not repeat, a finding with its rate."""
    triage = Triage(pool, Journal(run), Known(), Budget(run.header.options))
    for row in rows:
        triage.note_intermittent(row)
    triage.close_open_rows()
    # Their scripts would load the caller's function from a folder that is about to go.
    run.findings = {name: replace(f, script="") for name, f in run.findings.items()}


def explain(pool: Pool, run: Run, rows: list[Verdict], folder: Path) -> Run:
    """Gives each of `rows` its findings in `run`, or a note on why it has none.

    It returns the run of their graphs, which is recorded in `folder`.
    """
    options = run.header.options.but(paths=(), cases=0, batch=True)
    found = list(pool.each(lambda row: (row, *_graph(pool, run, row)), rows))
    with contextlib.closing(Store.create(folder, replace(run.header, options=options))) as store:
        for availability in run.backends.values():
            store.add(Record(backend=availability))
        budget = Budget(options)
        execution = Execution(pool, store, known_for(options.findings.known), _Quiet(), budget)
        graphs = {graph.id: Entry(graph) for _, graph, _ in found if graph}
        execution.run([graphs[name] for name in sorted(graphs)], Generation(options), {})
        store.add(Record(ending=Ending(round(budget.used, 1), round(budget.triage_seconds, 1))))
    run.findings |= store.run.findings
    for row, graph, obstacle in found:
        if graph and (names := store.run.assignments.get((graph.id, row.backend))):
            run.apply(Record(assignment=Assignment(row.case_id, row.backend, names)))
        else:
            note = f"not reduced: {obstacle or 'its captured graph does not fail every time'}"
            run.apply(Record(verdict=replace(row, notes=(*row.notes, note))))
    return store.run


def _graph(pool: Pool, run: Run, row: Verdict) -> tuple[GeneratedCase | None, str]:
    """One that fails as the row does, or why there is none."""
    assert row.worst is not None
    answer = pool.ask(CaptureGraphs(run.entries[row.case_id].case, "dynamo"))
    if not answer.graphs:
        return None, f"its graph cannot be taken apart ({answer.reason})"
    for given in answer.graphs:
        for graph in (given.with_calls(_with_generated_floats), given):
            verdict = pool.ask_again(Compare(graph, row.backend, needs_result=True))
            if diff_showing(verdict, symptom_of(row.worst)):
                return graph, ""
    return None, "no graph of it fails alone, so it may need its Python, or calls that differ"


def _with_generated_floats(call: Call) -> Call:
    views = (
        replace(v, values=()) if call.storages[v.storage].dtype in FLOAT else v for v in call.views
    )
    return replace(call, views=tuple(views))
