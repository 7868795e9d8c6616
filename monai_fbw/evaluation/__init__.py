"""Agreement with a ground truth: statistics, and the metrics of planes and sweeps."""
