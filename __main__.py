"""`python -m cellc` is the `cellc` command."""

import sys

from cellc.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
