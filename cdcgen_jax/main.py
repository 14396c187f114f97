"""The `cdcgen` command. Heavy libraries are imported only once the flags are known to be sound."""

import contextlib
import gc
import logging
import os
import re
import shlex
import signal
import sys
from pathlib import Path
from typing import NoReturn

from cdcgen_jax.cli import config_files, options
from cdcgen_jax.errors import UserError
from cdcgen_jax.run.stopping import SIGNALS, raising_signals

LOST_HOST = re.compile("Gloo|NCCL|coordination service", re.IGNORECASE)
"""How JAX's errors name a connection to another host."""
log = logging.getLogger("cdcgen")


def run(arguments: list[str]) -> None:
    """Carries out one command."""
    command = options.parse(arguments)
    flags = command.flags
    named = config_files.read_config(flags.config) if flags.config else None
    named_after = [flags.config] if flags.config else [flags.source, flags.target]
    flags.workdir = flags.workdir or os.path.join("runs", "_".join(Path(name).stem for name in named_after))

    from cdcgen_jax import api, hosts, runtime
    from cdcgen_jax.run.folder import RunFolder

    runtime.cache_compilations()
    runtime.keep_freed_memory()
    if flags.distributed or flags.coordinator:
        hosts.join_hosts(flags.coordinator, flags.num_processes, flags.process_id)
        log.setLevel(log.level if hosts.is_lead() else logging.ERROR)

    if flags.mode in ("train", "eval", "report"):
        from cdcgen_jax.cli import training_modes

        folder = RunFolder(flags.workdir)
        if flags.mode == "train":
            training_modes.train(flags, folder, named, command.settings)
        elif flags.mode == "eval":
            training_modes.evaluate(flags, folder, command.settings)
        else:
            training_modes.report(flags, folder, command.settings)
    else:
        from cdcgen_jax.cli import inference_modes

        model = api.load(flags.workdir)
        if not model.saved.finished:
            log.warning("This run has not finished training. Using its model of step %d.", model.saved.step)
        with raising_signals():  # So that half-written output is cleared away.
            getattr(inference_modes, flags.mode)(flags, model)


def _among_hosts() -> bool:
    """Imports nothing, since a signal may come in the middle of an import."""
    return getattr(sys.modules.get("cdcgen_jax.hosts"), "joined", False)


def _again(arguments: list[str]) -> str:
    return "the same command, on every host" if _among_hosts() else shlex.join(["cdcgen", *arguments])


def _stopped(arguments: list[str], number: int) -> tuple[int, str]:
    return 128 + number, f"\nStopped. To go on from here, run:\n  {_again(arguments)}"


def outcome(arguments: list[str]) -> tuple[int, str]:
    """`run`, with every expected failure turned into an exit status and one message."""
    try:
        run(arguments)
    except UserError as error:
        return 2, f"Error: {error}"
    except KeyboardInterrupt as stop:
        return _stopped(arguments, getattr(stop, "signal_number", signal.SIGINT))
    except Exception as error:
        if not (isinstance(error, OSError) or (_among_hosts() and LOST_HOST.search(str(error)))):
            raise
        cause = str(error) if isinstance(error, OSError) else "Another host of this job has gone"
        return (
            1,
            f"Error: {cause}. Mend that, then go on from the last good checkpoint with:\n  {_again(arguments)}",
        )
    return 0, ""


def exit_status(arguments: list[str]) -> int:
    """`outcome`, with its message printed."""
    status, message = outcome(arguments)
    if message:
        with contextlib.suppress(OSError):  # The log may be on the disk that is full.
            # One write, so that the lines of several processes do not mix.
            print(f"{message}\n", end="", file=sys.stderr, flush=True)
    return status


def _exit(status: int, message: str = "") -> NoReturn:
    """At once, since an orderly exit waits for threads and hosts that may be waiting for this one."""
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if message:
        with contextlib.suppress(OSError):  # Past sys.stderr, which a signal may have caught in mid-write.
            os.write(2, f"{message}\n".encode(errors="replace"))
    if _among_hosts():
        sys.modules["cdcgen_jax.hosts"].leave_hosts()
    os._exit(status)


def main() -> None:
    arguments = sys.argv[1:]
    if not arguments or {"-h", "--help"} & set(arguments):
        print(options.HELP, end="")
        return
    gc.set_threshold(50_000)  # Imports and tracing make many objects and little garbage.
    log.addHandler(logging.StreamHandler(sys.stdout))
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.raiseExceptions = False
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax narrates through it.
    # Outside the training loop there is nothing to save, and a library could swallow an exception.
    for number in SIGNALS:
        signal.signal(number, lambda received, _: _exit(*_stopped(arguments, received)))
    if status := exit_status(arguments):
        _exit(status)
    gc.freeze()  # Or Python searches every imported library for garbage on its way out.


if __name__ == "__main__":
    main()
