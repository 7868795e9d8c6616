# Overlay on train.yaml: trains the edge network, which `snap_edges` in inference.yaml applies to each head.
+imports:
  - $from monai_fbw.training.planes.edge_training import has_annotated_ellipse
output_dir: runs/standard_plane_biometry_edge
epochs: 40
samples_per_epoch: 9600
batch_size: 32
learning_rate: 0.003
class_shares: {head: 0.72, abdomen: 0.28}
simulated_share: 0.05
simulated_short_bones: 0
skip_mining: true
skip_validation: true
validate#dataset#data: []
network_def:
  _target_: monai_fbw.networks.edge_net.EdgeNet
loss:
  _target_: monai_fbw.training.planes.edge_training.EdgeLoss
train#dataset#example_filter: $has_annotated_ellipse
train#preprocessing:
  _target_: monai_fbw.training.planes.edge_training.RandBandd
run:
  - $@train#trainer.run()
