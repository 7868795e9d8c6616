"""Inferers: how a network is run on an image."""
