"""The command line: it parses, calls and prints. Commands import what they need, so that --help stays quick."""

import codecs
import gc
import io
import os
import sys
import time
import traceback
import unicodedata
from typing import Any

from meanfield.compute.launch import end_all_ranks, launched_rank, launched_ranks
from meanfield.errors import InputError, Stopped

BAD_INPUT, STOPPED, INTERNAL_ERROR = 2, 4, 70
_SPELLINGS = {"‖": "||", "−": "-", "→": "->", "…": "...", "×": "x", "≤": "<=", "≥": ">=", "√": "sqrt", "∞": "inf"}


def main() -> None:
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):  # OMP_NUM_THREADS is the user's say on our own threads
        os.environ.setdefault(name, "1")
    codecs.register_error("spell", _spell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spell")
    if launched_ranks() == 1:  # one rank sends nothing, so MPI need not prepare for a network
        os.environ.setdefault("UCX_MEM_EVENTS", "no")
    gc.set_threshold(1_000_000)  # collections during the imports would take a tenth of a short run
    from meanfield.cli.app import app

    if launched_rank() > 0 and launched_ranks() > 1:
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    try:
        app()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        _leave_together(BAD_INPUT, f"error on rank {launched_rank()}: {error}")
    except Stopped as stop:
        print(f"{stop} Run the same command with --resume to go on.", file=sys.stderr)
        _leave_together(STOPPED, f"Rank {launched_rank()}: {stop}")
    except MemoryError:
        _abort(
            INTERNAL_ERROR, "error: out of memory. Use more nodes or a smaller problem; a checkpoint can be resumed."
        )
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if type(error).__module__ == "mpi4py.MPI":
            time.sleep(2)  # most likely another rank is aborting, and has the real message
        _abort(INTERNAL_ERROR, f"{traceback.format_exc()}internal error on rank {launched_rank()}. Please report it.")
    finally:
        gc.freeze()  # and those at the exit another tenth


def _spell(error: UnicodeError) -> tuple[str, int]:
    """ASCII for a character that the locale lacks: "mu" for μ."""
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    words = unicodedata.name(character, "").lower().split()
    plain = (
        words[-1]
        if words[:1] == ["greek"]
        else unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    )
    return _SPELLINGS.get(character) or plain or ascii(character)[1:-1], error.start + 1


def _leave_together(code: int, message: str) -> None:
    """Every rank normally meets the same fault, and rank 0 has said it. One that is alone must end the others."""
    if (world := _world()) is not None:
        everyone, deadline = world.Ibarrier(), time.monotonic() + 10
        while not everyone.Test():
            if time.monotonic() > deadline:
                _abort(code, message if world.rank else "")
            time.sleep(0.01)
    sys.exit(code)


def _abort(code: int, message: str) -> None:
    if (world := _world()) is not None:
        time.sleep(min(world.rank, 20) * 0.1)  # where all ranks fail alike, the first one's message is enough
        end_all_ranks(world, code, message)
    print(message, file=sys.__stderr__, flush=True)
    sys.exit(code)


def _world() -> Any:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi.COMM_WORLD if mpi and mpi.COMM_WORLD.size > 1 else None
