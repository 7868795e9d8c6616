# A checkpoint's weight for each exam of a manifest, in the JSON of `fbw sweep --model`. Runs under torchrun unchanged.
bundle_root: .
manifest: cohort.csv
name: afs_rafc
output_dir: $'runs/blind_sweep_weight/' + @name
checkpoint: $@output_dir + '/model.pt'
encoder_weights: null
mm_per_px: null

initialize: []
run:
  - _target_: monai_fbw.training.regressor.inference.infer_cohort
    manifest: "@manifest"
    checkpoint: "@checkpoint"
    output_path: $@output_dir + '/result.json'
    encoder_weights: "@encoder_weights"
    mm_per_px: "@mm_per_px"
