"""The application's entry point. `monai-deploy package` takes a copy of this file as the image's own."""

import sys

from monai_fbw.apps.deploy.launcher import main

if __name__ == "__main__":
    sys.exit(main())
