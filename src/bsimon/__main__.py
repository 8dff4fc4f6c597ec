"""`python -m bsimon` is `bsimon`."""

import sys

from bsimon.monitor.cli import main

sys.exit(main())
