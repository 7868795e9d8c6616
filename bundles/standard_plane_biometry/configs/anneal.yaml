# Overlay on train.yaml and refine.yaml: continues that run briefly, at a low learning rate.
initial_weights: runs/standard_plane_biometry_refined/model.pt
output_dir: runs/standard_plane_biometry_annealed
seed: 2
epochs: 2
learning_rate: $scale_learning_rate(@batch_size) / 10
