"""`python -m stainsight`."""

import sys

from stainsight.cli import main

sys.exit(main())
