"""Run folders as a nightly job leaves them, with more findings than a test could wait for."""

from dataclasses import replace

from harness.campaign.nightly import combine
from harness.ir.case import FileCase
from harness.ir.tensors.layout import Layout
from harness.protocol.messages import Availability
from harness.protocol.verdict import Diff, Kind, Picture, Status, Verdict
from harness.report.folder import write_reports
from harness.store.finding import Assignment, Finding, Signature
from harness.store.folder import Store, load_run, new_run
from harness.store.options import Options
from harness.store.records import Ending, Entry, Record
from tests.examples import case_of, file_of

FILE = FileCase("flips", file_of("return x.flip(0) // 2").source)
PICTURE = Picture(1, 0, 0, 64, "A." * 32, "w." * 32, "X." * 32)
KINDS = (Kind.GRAD, Kind.ERROR, Kind.STRIDE)


def name_of(bug):
    return f"{0xABC00000 + bug:08x}"


def _finding(bug, case, backend):
    stage = "aot_eager" if bug == 0 else backend
    diff = Diff(KINDS[bug % 3], "input a", "1", "Unbroken" * 30, shape=(50,), marks="X." * 25)
    signature = Signature(1, stage, diff.kind, (), ("permuted" if bug == 1 else "offset",))
    script = f"# bug {bug}\nimport torch\n{'x = 1; ' * 40}\n"
    finding = Finding(
        name_of(bug), "new", stage, diff.severity, diff.kind, "`a + n`" + " and more" * 20
    )
    return replace(
        finding, case=case, signature=signature, ablation="without trait offset", diff=diff,
        pictures=(PICTURE,), script=script, script_state="reproduces",
    )  # fmt: skip


def night(folder, day, bugs, backends=("inductor", "aot_eager"), before=None):
    """Bug 20 and those after it are xla's."""
    header = replace(new_run(Options()).header, started=f"2026-03-{day:02}T02:00:00+00:00")
    store = Store.create(folder.with_name(f"{folder.name}-raw") if before else folder, header)
    cases = [case_of(f"v0 = a + {n}", a=Layout((4,), (1,), 1)) for n in range(130)]
    records = [Record(backend=Availability(b, environment={"torch": "2.13.0"})) for b in backends]
    for number, case in enumerate([*cases, FILE]):
        records.append(Record(entry=Entry(case)))
        for backend in backends:
            row = Verdict(case.id, case.name, backend, Status.MATCH, traits=case.traits)
            if number in bugs and backend == ("xla" if number >= 20 else "inductor"):
                found = _finding(number, case, backend)
                row = replace(row, status=Status.DIVERGED, diffs=(found.diff,))
                records += [Record(verdict=row), Record(finding=found)]
                records.append(Record(assignment=Assignment(case.id, backend, (found.id,))))
            else:
                records.append(Record(verdict=row))
    for record in (*records, Record(ending=Ending(60, 10))):
        store.add(record)
    store.close()
    if before:
        combine.save(combine.compared(before, store.folder), folder)
    write_reports(load_run(folder), folder)
    return folder
