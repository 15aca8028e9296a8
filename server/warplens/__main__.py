"""`python -m warplens`."""

import sys

from warplens.cli.main import main

sys.exit(main())
