"""Environments for other torch releases, which uv builds and the cache keeps."""

import fcntl
import importlib.metadata
import re
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness.codec import digest
from harness.errors import InputError, UnavailableError
from harness.runner.cache import cache_folder
from harness.store.toml import parse_toml

Say = Callable[[str], None]
RELEASES = ("2.5.1", *(f"2.{minor}.0" for minor in range(6, 17)))
_ALWAYS = ("numpy", "setuptools")  # older releases of inductor import the second


def interpreter_for(release: str, say: Say, *, xla: bool = False) -> str:
    """This one, if it has that very release. `2.16` stands for the newest 2.16.x."""
    if not re.fullmatch(r"\d+\.\d+(\.\d+[\w.+]*)?", release):
        raise InputError(f"--torch {release}: expected a release, such as 2.16 or 2.9.0")
    if _installed("torch").partition("+")[0] == release and (not xla or _installed("torch_xla")):
        return sys.executable
    series = ".".join(release.split(".")[:2])
    torch = f"torch=={release}" + (".*" if release == series else "")
    return environment_with([torch, *([f"torch_xla=={series}.*"] if xla else [])], say)


def environment_with(requirements: Sequence[str], say: Say) -> str:
    """The interpreter of an environment with these packages. It is built on first use."""
    name = re.sub(r"[^\w.]+", "-", requirements[0]).strip("-.")
    folder = cache_folder() / "envs" / f"{name}-{digest([*requirements, sys.version])[:6]}"
    python, ready = folder / "bin/python", folder / "ready"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with Path(f"{folder}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (ready.exists() and python.exists()):
                _build(folder, [*requirements, *_ALWAYS], say)
                ready.touch()
    except OSError as error:
        raise UnavailableError(f"{folder}: {error.strerror}") from None
    return str(python)


def _build(folder: Path, requirements: list[str], say: Say) -> None:
    wanted = ", ".join(requirements[: -len(_ALWAYS)])
    listed = "\n".join(requirements)
    plan = _uv(wanted, listed, "pip", "compile", "-", "--format=pylock.toml", "-p", sys.executable)
    packages = parse_toml(plan, "uv's plan").get("packages", [])
    sizes = [_size(package) for package in packages]
    amount = (
        f"{'at least ' if 0 in sizes else ''}{sum(sizes) / 1e9:.1f} GB"
        if any(sizes)
        else "an unknown amount"
    )
    say(
        f"{wanted}: downloading {len(packages)} packages, {amount} less what uv has cached, into {folder}"
    )
    shutil.rmtree(folder, ignore_errors=True)  # what an interrupted attempt has left
    _uv(wanted, "", "venv", "-p", sys.executable, str(folder))
    _uv(wanted, listed, "pip", "install", "-r", "-", "-p", str(folder / "bin/python"))


def _size(package: dict[str, Any]) -> int:
    """In bytes, or 0 if the index does not tell."""
    file = next(iter(package.get("wheels", ())), package.get("sdist", {}))
    if "size" in file or not file.get("url", "").startswith("http"):
        return int(file.get("size", 0))
    try:
        request = urllib.request.Request(file["url"], method="HEAD")
        with urllib.request.urlopen(request, timeout=10) as reply:
            return int(reply.headers.get("Content-Length", 0))
    except (OSError, ValueError):
        return 0


def _uv(wanted: str, stdin: str, *arguments: str) -> str:
    command = [sys.executable, "-m", "uv"] if _installed("uv") else [shutil.which("uv") or ""]
    if not command[0]:
        raise UnavailableError("other torch releases need uv: install the `releases` extra, or uv")
    done = subprocess.run(
        [*command, "--color=never", *arguments],
        input=stdin,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        cause = " ".join(done.stderr.split())[-400:]
        kind = InputError if "No solution found" in done.stderr else UnavailableError
        raise kind(f"uv could not install {wanted}: {cause}")
    return done.stdout


def _installed(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return ""
