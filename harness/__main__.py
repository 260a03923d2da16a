"""`python -m harness` is the `stridediff` command."""

from harness.cli.app import main

main()
