"""The command line. `python -m rootstar` and `rootstar` both run `main`."""

import os
import sys
from collections.abc import Sequence

from rootstar.cli.arguments import parse
from rootstar.errors import RootstarError


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(sys.argv[1:] if arguments is None else arguments)
    # A console that cannot show a character of a column's name should not lose the whole answer.
    getattr(sys.stdout, "reconfigure", dict)(errors="backslashreplace")
    try:
        from rootstar.cli import commands

        getattr(commands, options.command)(options)
        sys.stdout.flush()
    except RootstarError as error:
        print(f"rootstar: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would otherwise complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
