# Overlay on autofb/train.yaml: weighted cross-entropy.
class_weights: $autofb.compute_class_weights(@train#dataset.examples).to(@device)
