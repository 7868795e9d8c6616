"""Detection of the depth ruler, and the scale that it gives."""
