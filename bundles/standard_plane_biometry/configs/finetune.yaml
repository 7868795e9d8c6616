# Overlay on train.yaml: adapts the shipped weights to a few images of your own.
+imports:
  - $from monai_fbw.pipelines.loading import get_bundle_root
initial_weights: $get_bundle_root('standard_plane_biometry') / 'models' / 'model.pt'
pretrained: null
output_dir: runs/finetune
epochs: 4
samples_per_epoch: 256
batch_size: 16
learning_rate: 0.00002
final_learning_rate: 0.000001
freeze_batch_norm: true
replace_annotations: false
# Phantom slices of every class keep the network from forgetting the planes that your images lack.
simulated_share: 0.25
simulated_per_class: 20
