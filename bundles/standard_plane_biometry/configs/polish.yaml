# Overlay on train.yaml: trains the decoder alone, which changes the outlines and leaves the classification as it is.
initial_weights: runs/standard_plane_biometry_annealed/model.pt
pretrained: null
output_dir: runs/standard_plane_biometry_polished
seed: 3
epochs: 2
frozen: [stages, classify, quality]
freeze_batch_norm: true
skip_mining: true
class_shares: {head: 0.5, abdomen: 0.3, femur: 0.2, off_plane_head: 0, off_plane_trunk: 0, other: 0}
