"""The three kinds of thing that can be timed: a Python call, a whole command, and R code.

Each has `time(effort)`, which gives a `Timing`, and `memory()`, which gives peak extra bytes.
"""

import ctypes
import gc
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PATIENCE = 8.0  # seconds


@dataclass(frozen=True)
class Effort:
    """Repeat at least `repeats` times, and until `seconds` have been spent. A slow job stops at `PATIENCE`."""

    repeats: int
    seconds: float


@dataclass(frozen=True)
class Timing:
    """The best time, and the answer in the form that the workload's `digits` takes."""

    seconds: float
    answer: Any


def _unchanged(result: Any) -> Any:
    return result


def _best(timed: Callable[[], float], effort: Effort) -> float:
    times = [timed()]
    while sum(times) < (PATIENCE if len(times) < effort.repeats else effort.seconds):
        times.append(timed())
    return min(times)


def _output(argv: Sequence[object], env: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(list(map(str, argv)), env=env, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise RuntimeError(" ".join(done.stderr.strip().splitlines()[-2:]))
    return done.stdout


def _status_bytes(key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


@dataclass(frozen=True)
class Call:
    """A call in this process.

    `prepare` imports the library and puts the data in the form that suits it best, off the clock, and returns
    the call to time. `read` turns that call's result into an answer, also off the clock.
    """

    name: str
    prepare: Callable[[], Callable[[], Any]]
    read: Callable[[Any], Any] = _unchanged

    def time(self, effort: Effort) -> Timing:
        call = self.prepare()
        answer = self.read(call())

        def timed() -> float:
            start = time.perf_counter()
            call()
            return time.perf_counter() - start

        return Timing(_best(timed, effort), answer)

    def memory(self) -> float:
        """How far a warm call raises resident memory, which counts what C and Rust allocate too."""
        call = self.prepare()
        call()
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        # Writing 5 resets this process's high-water mark.
        Path("/proc/self/clear_refs").write_text("5")
        before = _status_bytes("VmRSS")
        call()
        return max(0, _status_bytes("VmHWM") - before)


# A child's peak memory starts from its parent's, so a command is started by a process that holds nothing.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss * 1024}", end="")
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Command:
    """A whole process, from start to exit. Its memory is that of the whole process.

    `read` turns its standard output into an answer. With `first_run`, no compiled kernel is ever in the
    cache.
    """

    name: str
    argv: Sequence[object]
    read: Callable[[str], Any] = _unchanged
    env: Mapping[str, str] = field(default_factory=dict)
    first_run: bool = False

    def _run(self) -> tuple[str, float, float]:
        with tempfile.TemporaryDirectory() as empty:
            env = {**os.environ, **self.env, **({"NUMBA_CACHE_DIR": empty} if self.first_run else {})}
            printed = _output([sys.executable, "-S", "-c", _LAUNCHER, *self.argv], env)
        output, _, figures = printed.rpartition("\n")
        seconds, peak = map(float, figures.split())
        return output, seconds, peak

    def time(self, effort: Effort) -> Timing:
        answer = self.read(self._run()[0])
        return Timing(_best(lambda: self._run()[1], effort), answer)

    def memory(self) -> float:
        return self._run()[2]


_R_PROGRAM = """
suppressMessages({{ {setup} }})
.call <- function() {{ {timed} }}
result <- .call()
.timed <- function() {{ start <- Sys.time(); .call(); as.numeric(Sys.time() - start, units = "secs") }}
{measure}
cat("\\n", sprintf("%.17g", as.double(c(.figure, {answer}))))
"""
_R_TIME = """
.times <- .timed()
while (sum(.times) < if (length(.times) < {repeats}) {patience} else {seconds}) .times <- c(.times, .timed())
.figure <- min(.times)
"""
_R_MEMORY = """
.before <- sum(gc(reset = TRUE)[, 2])
invisible(.call())
.after <- gc()
.figure <- (sum(.after[, ncol(.after)]) - .before) * 2^20
"""


@dataclass(frozen=True)
class RCode:
    """R code, timed warm inside Rscript. Its memory is what R's own collector counts.

    `setup` loads packages and data, off the clock. The value of `timed` becomes `result`, from which the
    expression `answer` makes a numeric vector. `read` gets that vector as a list.
    """

    name: str
    setup: str
    timed: str
    answer: str = "NULL"
    read: Callable[[list[float]], Any] = _unchanged

    def _run(self, measure: str) -> list[float]:
        program = _R_PROGRAM.format(setup=self.setup, timed=self.timed, measure=measure, answer=self.answer)
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "timed.R")
            script.write_text(program, encoding="utf-8")
            last_line = _output(["Rscript", script]).splitlines()[-1]
        return [float("nan" if text == "NA" else text) for text in last_line.split()]

    def time(self, effort: Effort) -> Timing:
        seconds, *values = self._run(_R_TIME.format(patience=PATIENCE, **vars(effort)))
        return Timing(seconds, self.read(values))

    def memory(self) -> float:
        return self._run(_R_MEMORY)[0]


Contender = Call | Command | RCode
