"""The `cdcgen` command. Heavy libraries are imported only once the flags are known to be sound."""

import logging
import os
import shlex
import signal
import sys
from pathlib import Path
from typing import Any

from cdcgen_jax.cli import config_files, options
from cdcgen_jax.errors import UserError
from cdcgen_jax.run.stopping import Stopped

log = logging.getLogger("cdcgen")


def run(arguments: list[str]) -> None:
    """Carries out one command."""
    command = options.parse(arguments)
    flags = command.flags
    named = config_files.read_config(flags.config) if flags.config else None
    name = (
        Path(flags.config).stem
        if flags.config
        else "_".join(Path(str(x)).stem for x in (flags.source, flags.target))
    )
    flags.workdir = flags.workdir or os.path.join("runs", name)

    from cdcgen_jax import api, devices, runtime
    from cdcgen_jax.run.folder import RunFolder

    if flags.distributed or flags.coordinator:
        devices.join_hosts(flags.coordinator, flags.num_processes, flags.process_id)
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))  # JAX has put in its own.
        log.setLevel(log.level if devices.is_lead() else logging.ERROR)
    runtime.cache_compilations()
    runtime.keep_freed_memory()

    if flags.mode in ("train", "eval", "report"):
        from cdcgen_jax.cli import training_modes

        folder = RunFolder(flags.workdir)
        if flags.mode == "train":
            training_modes.train(flags, folder, named, command.settings)
        else:
            {"eval": training_modes.evaluate, "report": training_modes.report}[flags.mode](
                flags, folder, command.settings
            )
    else:
        from cdcgen_jax.cli import inference_modes

        model = api.load(flags.workdir)
        if not model.saved.finished:
            log.warning("This run has not finished training. Using its model of step %d.", model.saved.step)
        getattr(inference_modes, flags.mode)(flags, model)


def _stop(number: int, _: Any) -> None:
    raise Stopped(number)


def exit_status(arguments: list[str]) -> int:
    """`run`, with every expected failure turned into one message."""
    again = shlex.join(["cdcgen", *arguments])
    try:
        run(arguments)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(
            f"Error: {error}. Mend that, then go on from the last good checkpoint with:\n  {again}",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt as stop:
        print(f"\nStopped. To go on from here, run:\n  {again}", file=sys.stderr)
        return 128 + getattr(stop, "signal_number", signal.SIGINT)
    return 0


def main() -> None:
    arguments = sys.argv[1:]
    if not arguments or {"-h", "--help"} & set(arguments):
        print(options.HELP, end="")
        return
    log.addHandler(logging.StreamHandler(sys.stdout))
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax narrates through it.
    signal.signal(signal.SIGTERM, _stop)
    status = exit_status(arguments)
    if status:
        # At once: an orderly exit would wait for the other hosts, which may be waiting for this one.
        sys.stdout.flush()
        os._exit(status)


if __name__ == "__main__":
    main()
