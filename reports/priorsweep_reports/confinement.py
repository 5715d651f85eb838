"""A call in a process of its own, which can be stopped whatever it is doing."""

import os
import pickle
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

FORKS = sys.platform == "linux"
"""Elsewhere a fork is unsafe or absent, and the system enforces no limit on address space."""
PROGRAM = (
    "import pickle, sys; sys.path[:] = sys.argv[1:]; "
    "pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)"
)


def confined(call: Callable[[], T], seconds: float, most_bytes: int) -> T:
    """Raises TimeoutError, or ChildProcessError. Past `most_bytes`, `call` gets a MemoryError."""
    answer = _forked(call, seconds, most_bytes) if FORKS else _spawned(call, seconds)
    result: T = pickle.loads(answer)
    return result


def _forked(call: Callable[[], object], seconds: float, most_bytes: int) -> bytes:
    import resource

    reader, writer = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()  # it uses none of the libraries whose threads it loses
    if not child:
        try:
            os.close(reader)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, seconds)
            held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            soft, hard = resource.getrlimit(resource.RLIMIT_AS)
            if soft == resource.RLIM_INFINITY or soft > held + most_bytes:
                resource.setrlimit(resource.RLIMIT_AS, (held + most_bytes, hard))
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(call(), pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    with os.fdopen(reader, "rb") as answers:
        try:
            answer = answers.read()
        except BaseException:
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code:
        raise TimeoutError if code == -signal.SIGALRM else ChildProcessError
    return answer


def _spawned(call: Callable[[], object], seconds: float) -> bytes:
    command = [sys.executable, "-P", "-c", PROGRAM, *sys.path]
    try:
        return subprocess.run(
            command, input=pickle.dumps(call), capture_output=True, timeout=seconds, check=True
        ).stdout
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    except subprocess.CalledProcessError:
        raise ChildProcessError from None
