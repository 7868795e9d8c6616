# Overlay on inference.yaml: measures the frames of a blind sweep, with the weights' calibration for them.
measurement#domain: sweeps
