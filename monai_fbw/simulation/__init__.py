"""Simulated standard planes and sweeps of known size."""
