"""`python -m indexfeed`."""

from indexfeed.cli import main

main()
