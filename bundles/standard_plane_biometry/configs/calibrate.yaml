# Overlay on train.yaml: fits a calibration for `weights` on the validation patients, without training.
weights: runs/standard_plane_biometry/model.pt
output_dir: runs/calibrated
snap_edges: false
edge_weights: $get_bundle_root('standard_plane_biometry') / 'models' / 'edge.pt'
+imports:
  - $from monai_fbw.pipelines.loading import get_bundle_root
run:
  - >-
    $calibrate_weights(@weights, select_part(read_labels(@labels), 'validation', @folds, @validation_fold, @without_scanners),
    @trained_weights, size=@size, device=@device, snap_edges=@snap_edges, edge_weights=@edge_weights)
