# The measuring route. `fbw sweep`, the Python API, MONAI Label and MONAI Deploy all build `pipeline` from this file.
# Frames are measured by the standard_plane_biometry bundle's components, with this bundle's weights.
imports:
  - $from monai_fbw.apps.bundle import create_datalist
  - $from monai_fbw.apps.bundle import find_bundle_root
  - $from monai_fbw.apps.bundle import get_default_device
  - $from monai_fbw.apps.bundle import resolve_linked_weights
  - $from monai_fbw.apps.bundle import run_bundle
  - $from monai_fbw.pipelines import load_pipeline
  - $from monai_fbw.pipelines.regression import load_regression
  - $from monai_fbw.pipelines.regression import select_plane_weights
bundle_root: $find_bundle_root('blind_sweep_weight')
bundle_weights: $resolve_linked_weights(@bundle_root)
# A residual regressor measures with its own weights, and refuses any others.
weights: $select_plane_weights(@model, @bundle_weights)
device: $get_default_device()
# A regressor's checkpoint from train.yaml, whose weight is then listed first.
model: null

# For `python -m monai.bundle run`. `inputs` is a file, directory or manifest, or a list of them. The other ids are the
# options of the command.
dataset_dir: null
inputs: "@dataset_dir"
out: runs/sweep
output_dir: "@out"
json: false
mm_per_px: null
ga: null
lmp: null
edd: null
scan_date: null
corrections: null
masks: false
identify: false
formula: null
chart: null
options:
  out: "@output_dir"
  mm_per_px: "@mm_per_px"
  ga: "@ga"
  lmp: "@lmp"
  edd: "@edd"
  scan_date: "@scan_date"
  corrections: "@corrections"
  masks: "@masks"
  identify: "@identify"
  formula: "@formula"
  chart: "@chart"

network_def:
  _target_: monai_fbw.networks.plane_net.PlaneNet
planes: >-
  $load_pipeline('standard_plane_biometry', 'sweep_frames.yaml',
  network_def=@network_def, preprocessing=@preprocessing, weights=@weights, device=@device)
network: $@planes.network
preprocessing:
  _target_: Compose
  transforms:
    - {_target_: monai_fbw.transforms.panes.LoadFramed, keys: image, mm_per_px: "@mm_per_px"}
    - {_target_: monai_fbw.transforms.panes.ExtractPanesd, keys: image}
inferer: $@planes.inferer
measurement: $@planes.measurement
postprocessing:
  _target_: Compose
  transforms:
    - "@measurement"
    - {_target_: monai_fbw.transforms.label_map.RasterizeLabelMapd, keys: pred}
    - {_target_: monai_fbw.apps.bundle_reply.PrepareLabelReplyd, keys: pred}
search:
  _target_: monai_fbw.pipelines.frame_search.FrameSearch
  network: "@network"
  size: [128, 192]
  screening_size: [96, 128]
  keep: 12
  keep_nearby: 6
  max_step: 4
  min_score: 0.2
regression: $load_regression(@model, @weights, @device)
pipeline:
  _target_: monai_fbw.pipelines.sweeps.SweepPipeline
  planes: "@planes"
  search: "@search"
  regression: "@regression"

run:
  - $run_bundle(@pipeline, @inputs, @options, print_json=@json)

# For hosts that drive the components themselves, one frame at a time.
dataset:
  _target_: Dataset
  data: $create_datalist(@inputs)
  transform: "@preprocessing"
dataloader: {_target_: DataLoader, dataset: "@dataset"}
handlers: []
evaluator:
  _target_: SupervisedEvaluator
  device: "@device"
  val_data_loader: "@dataloader"
  network: "@network"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  val_handlers: "@handlers"
# MONAI Label's request parameters. Without `model_filename`, it loads the file in models/ with the shortest name.
displayable_configs: {model_filename: model.pt, mm_per_px: 0.0}
