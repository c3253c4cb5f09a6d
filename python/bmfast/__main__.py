"""The `bmfast` command, which `python -m bmfast` also runs."""

import sys


def main() -> None:
    # The command handles Ctrl-C itself, but only once it has been imported.
    try:
        from bmfast import _cli

        _cli.main(prog_name="bmfast")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()
