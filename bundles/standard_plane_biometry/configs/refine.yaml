# Overlay on train.yaml: continues from a finished run, for instance with more labels.
initial_weights: runs/standard_plane_biometry/model.pt
pretrained: null
output_dir: runs/standard_plane_biometry_refined
seed: 1
learning_rate: $scale_learning_rate(@batch_size) / 2
first_mining_epoch: 1
