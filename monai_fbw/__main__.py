"""`python -m monai_fbw` is `fbw`."""

from monai_fbw.apps.cli import main

raise SystemExit(main())
