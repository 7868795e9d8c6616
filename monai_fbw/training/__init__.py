"""Data, augmentation, losses and handlers that the train configs use."""
