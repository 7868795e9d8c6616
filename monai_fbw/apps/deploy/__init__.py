"""The MONAI Deploy application. Run it with `python scripts/host.py deploy -i STUDY -o OUT`."""
