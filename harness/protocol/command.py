"""The command line that starts a module of `harness.worker.process` in any interpreter."""

from pathlib import Path

PATH = "STRIDEDIFF_PATH"  # further entries for its sys.path
# Imports `harness` from our own folder without putting that folder's parent on the path: another
# interpreter must not see our site-packages.
_BOOTSTRAP = f"""
import importlib, importlib.util, os, sys
ours = os.environ.pop("{PATH}", "").split(os.pathsep)
sys.path[:] = dict.fromkeys(entry for entry in [*sys.path, *ours] if entry)
spec = importlib.util.spec_from_file_location("harness", sys.argv[1])
sys.modules["harness"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["harness"])
importlib.import_module(sys.argv[2]).main(*sys.argv[3:])
"""


def worker_command(python: str, module: str, *arguments: str) -> list[str]:
    package = Path(__file__).parents[1] / "__init__.py"
    return [python, "-c", _BOOTSTRAP, str(package), f"harness.worker.process.{module}", *arguments]
