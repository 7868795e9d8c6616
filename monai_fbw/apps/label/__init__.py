"""The MONAI Label app. Start it with `python scripts/host.py label DIRECTORY`."""
