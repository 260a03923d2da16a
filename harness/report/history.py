"""Many runs side by side: the trend, and when each finding was first and last seen."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from harness.errors import InputError
from harness.protocol.verdict import backend_label
from harness.report.results import table
from harness.store.folder import RECORDS, load_run

_COLUMNS = [
    "finding",
    "state",
    "severity",
    "stage",
    "first_seen",
    "last_seen",
    "runs",
    "explanation",
]


def history(parent: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The trend and the findings of the runs in `parent`. One run is in memory at a time."""
    folders = {path.parent.resolve() for path in parent.glob(f"*/{RECORDS}")}
    if not folders:
        raise InputError(
            f"{parent}: {'it holds no run folders' if parent.is_dir() else 'no such folder'}"
        )
    runs, sightings = [], []
    for folder in sorted(folders):
        run = load_run(folder)
        runs.append({"run": folder.name, **asdict(run.summary)})
        sightings += [
            (run.header.started, folder.name, f)
            for f in run.listed_findings()
            if f.standing != "not replayed"
        ]
    lives: dict[str, dict[str, Any]] = {}
    for started, _, f in sorted(sightings, key=lambda sighting: sighting[:2]):
        life = lives.setdefault(
            f.lasting_id,
            {"finding": f.lasting_id, "first_seen": f.first_seen, "last_seen": "", "runs": 0},
        )
        life |= {"state": f.state, "severity": str(f.severity), "explanation": f.explanation}
        life["stage"] = backend_label(f.stage, f.emulated)
        if f.state != "fixed":
            life |= {"first_seen": life["first_seen"] or started, "last_seen": started}
            life["runs"] += 1
    trend = table(" ".join(runs[0]), (run.values() for run in runs)).sort_values(["started", "run"])
    findings = table(" ".join(_COLUMNS), (map(life.get, _COLUMNS) for life in lives.values()))
    return trend, findings.sort_values(["last_seen", "first_seen"], ascending=False, kind="stable")
