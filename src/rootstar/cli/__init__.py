"""The command line. `python -m rootstar` and `rootstar` both run `main`."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence

from rootstar.errors import RootstarError

_INTERRUPTED = "rootstar: Interrupted.\n"


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        try:
            _run(arguments)
        finally:
            sys.stdout.flush()
    except RootstarError as error:
        print(f"rootstar: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        # Python would otherwise try the unwritten output again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            # The reader, such as `head`, has seen enough.
            return 1
        print(f"rootstar: Cannot use {error.filename or 'the output'}: {error.strerror or error}.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        sys.stderr.write(_INTERRUPTED)
        return 130
    return 0


def _run(arguments: Sequence[str] | None) -> None:
    with _starting() if arguments is None else contextlib.nullcontext():
        from rootstar.cli.arguments import parse

        options = parse(sys.argv[1:] if arguments is None else arguments)
        from rootstar.cli import commands, output
    # A console that cannot show a character of a column's name should not lose the whole answer.
    getattr(sys.stdout, "reconfigure", dict)(errors="backslashreplace")
    output.protect_inputs(options)
    getattr(commands, options.command)(options)


@contextlib.contextmanager
def _starting() -> Iterator[None]:
    """Ctrl-C ends the process on the spot, since a library that is loading may turn it into another error."""

    def leave(*_: object) -> None:
        os.write(2, _INTERRUPTED.encode())
        os._exit(130)

    usual = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, leave if callable(usual) else usual)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
