"""Find the workloads in suites/, and measure every contender on each.

A suite is a file with a list `WORKLOADS`::

    def build(setting):
        x = np.random.default_rng(0).normal(size=setting.rows(10**6))
        return Contest(
            ours=Call("leastwise", lambda: lambda: our_sum(x)),
            peers=[Call("NumPy", lambda: x.sum)],
            digits=lambda answer: correct_digits(answer, math.fsum(x)),
        )

    WORKLOADS = [Workload("sum 1e6", build, target=2)]
"""

import fnmatch
import gc
import importlib
import json
import os
import pkgutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import suites
from benchmarks.contenders import Call, Command, Contender, Effort, RCode
from tests.exact import correct_digits

__all__ = [
    "LEASTWISE",
    "ROOT",
    "Call",
    "Command",
    "Contest",
    "Outcome",
    "RCode",
    "Result",
    "Setting",
    "Workload",
    "correct_digits",
    "discover",
    "run",
]

ROOT = Path(__file__).resolve().parent.parent
LEASTWISE = Path(sysconfig.get_path("scripts"), "leastwise")

FULL, QUICK = Effort(repeats=5, seconds=1.5), Effort(repeats=2, seconds=0.3)
# BLAS threads spin for a while after their work, and would bill the next contender.
REST_SECONDS = 0.4
# An allocator that keeps freed pages hides what a warm call needs. These settings cost time, so memory is
# measured in a process of its own.
GIVE_MEMORY_BACK = {
    "_RJEM_MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0",
    "MIMALLOC_PURGE_DELAY": "0",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


@dataclass(frozen=True)
class Setting:
    """What a workload is built in. `folder` is for its files, and is deleted afterwards."""

    quick: bool
    folder: Path

    def rows(self, full: int) -> int:
        """The number of rows to use: a tenth in a quick run."""
        return full // 10 if self.quick else full


@dataclass(frozen=True)
class Contest:
    """The contenders on one set of data. `digits` counts the correct digits in a contender's answer."""

    ours: Contender
    peers: Sequence[Contender] = ()
    digits: Callable[[Any], float] | None = None


@dataclass(frozen=True)
class Workload:
    """A job and what Leastwise must achieve on it.

    `target` is how many times faster it must be than the fastest peer, or than the peer named by `against`.
    It must also stay within `max_seconds` and `max_megabytes`, and have `min_digits` where digits are
    counted.
    """

    name: str
    build: Callable[[Setting], Contest]
    target: float | None = None
    against: str | None = None
    max_seconds: float | None = None
    max_megabytes: float | None = None
    min_digits: float = 10


@dataclass(frozen=True)
class Result:
    """One contender's figures, or why there are none."""

    name: str
    seconds: float | None = None
    megabytes: float | None = None
    digits: float | None = None
    failure: str | None = None


@dataclass(frozen=True)
class Outcome:
    """All the figures of a workload."""

    workload: Workload
    ours: Result
    peers: list[Result]

    @property
    def rival(self) -> Result | None:
        """The peer that the target is measured against."""
        timed = [peer for peer in self.peers if peer.seconds and self.workload.against in (None, peer.name)]
        return min(timed, key=lambda peer: peer.seconds or 0, default=None)

    @property
    def speedup(self) -> float | None:
        rival = self.rival
        return rival.seconds / self.ours.seconds if rival and rival.seconds and self.ours.seconds else None

    @property
    def misses(self) -> list[str]:
        """What fell short. Empty when every target is met."""
        workload, ours = self.workload, self.ours
        if ours.failure:
            return ["failed"]
        short = {
            "speed" if self.rival else "no peer ran": _exceeds(workload.target, self.speedup or 0),
            "time": _exceeds(ours.seconds, workload.max_seconds),
            "memory": _exceeds(ours.megabytes, workload.max_megabytes),
            "digits": _exceeds(workload.min_digits, ours.digits),
        }
        return [what for what, missed in short.items() if missed]


def _exceeds(value: float | None, limit: float | None) -> bool:
    return value is not None and limit is not None and value > limit


def discover(patterns: Sequence[str] = ()) -> list[Workload]:
    """The workloads, renamed `suite/name`, whose names contain any of the glob patterns."""
    found = [
        replace(workload, name=f"{suite.name}/{workload.name}")
        for suite in pkgutil.iter_modules(suites.__path__)
        for workload in importlib.import_module(f"{suites.__name__}.{suite.name}").WORKLOADS
    ]
    return [w for w in found if not patterns or any(fnmatch.fnmatch(w.name, f"*{p}*") for p in patterns)]


@contextmanager
def _built(workload: Workload, quick: bool) -> Iterator[Contest]:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        yield workload.build(Setting(quick, Path(folder)))


def run(workload: Workload, *, quick: bool, memory: bool) -> Outcome:
    """Time every contender, count its digits and, on Linux, measure our memory and the rival's."""
    with _built(workload, quick) as contest:
        results = [_time(c, contest, QUICK if quick else FULL) for c in (contest.ours, *contest.peers)]
    del contest
    if memory and sys.platform == "linux":
        rival = Outcome(workload, results[0], results[1:]).rival
        peaks = _peaks_in_a_new_process(workload, quick, [r.name for r in (results[0], rival) if r and not r.failure])
        results = [replace(result, megabytes=peaks.get(result.name)) for result in results]
    return Outcome(workload, results[0], results[1:])


def _time(contender: Contender, contest: Contest, effort: Effort) -> Result:
    gc.collect()
    time.sleep(REST_SECONDS)
    try:
        timing = contender.time(effort)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a peer's Rust is no Exception.
        return Result(contender.name, failure=" ".join(f"{type(error).__name__}: {error}".split())[:150])
    digits = contest.digits(timing.answer) if contest.digits else None
    return Result(contender.name, timing.seconds, digits=digits)


def _peaks_in_a_new_process(workload: Workload, quick: bool, names: list[str]) -> dict[str, float]:
    script = f"from {__name__} import _print_peaks; _print_peaks({workload.name!r}, {quick}, {names!r})"
    env = os.environ | GIVE_MEMORY_BACK
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=env, encoding="utf-8")
    return dict(json.loads(printed.splitlines()[-1]))


def _print_peaks(name: str, quick: bool, names: list[str]) -> None:
    [workload] = [workload for workload in discover() if workload.name == name]
    with _built(workload, quick) as contest:
        peaks = {c.name: c.memory() / 1e6 for c in (contest.ours, *contest.peers) if c.name in names}
    print(json.dumps(peaks))
