"""`python -m warplens`."""

import sys

from warplens.cli.main import start

sys.exit(start())
