"""`python -m hitweave`."""

from hitweave.cli.main import main

main()
