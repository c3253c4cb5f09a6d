"""`python -m bmfast` is the `bmfast` command."""

from bmfast._cli import main

if __name__ == "__main__":
    main(prog_name="bmfast")
