"""Datasets, augmentation and losses for the plane and edge networks."""
