# Scores a checkpoint on the manifest's pregnancies that it was not trained on, beside the formulas and the mean.
bundle_root: .
manifest: cohort.csv
name: afs_rafc
output_dir: $'runs/blind_sweep_weight/' + @name
cache_dir: runs/blind_sweep_weight/cache
# By default, the model.pt in output_dir, or in each of its folds.
checkpoint: null
encoder_weights: null
mm_per_px: null
method: model
measure: true
split_seed: 0
calibration_fraction: 0.1
folds: null

initialize: []
run:
  - _target_: monai_fbw.training.regressor.evaluation.evaluate_cohort
    manifest: "@manifest"
    output_dir: "@output_dir"
    method: "@method"
    checkpoint: "@checkpoint"
    cache_dir: "@cache_dir"
    encoder_weights: "@encoder_weights"
    mm_per_px: "@mm_per_px"
    measure: "@measure"
    split_seed: "@split_seed"
    calibration_fraction: "@calibration_fraction"
    folds: "@folds"
