"""`python -m monitor` is `bsimon`."""

import sys

from monitor.cli import main

sys.exit(main())
