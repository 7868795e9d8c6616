"""The imports from App SDK 4.0.0, in an order that loads."""

# Holoscan links to CUDA's runtime even on a CPU. Without a system CUDA, the only copy is the one that torch loads.
# Remove this import when Holoscan's wheel brings or finds its own.
import torch  # noqa: F401

# isort: split
# The SDK's operators are not used. Its loader holds every instance's pixels in memory and stops at one corrupt file,
# its volume operator drops images that have no position, and its SR holds only text.
from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, Operator, OperatorSpec, init_app_context

__all__ = ["Application", "CountCondition", "Operator", "OperatorSpec", "init_app_context"]
