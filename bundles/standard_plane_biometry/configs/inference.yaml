# The standard-plane pipeline. `fbw`, the Python API, MONAI Label and MONAI Deploy all build `pipeline` from this file.
imports:
  - $import copy
  - $from monai_fbw.apps.bundle import create_datalist
  - $from monai_fbw.apps.bundle import find_bundle_root
  - $from monai_fbw.apps.bundle import get_default_device
  - $from monai_fbw.apps.bundle import run_bundle
  - $from monai_fbw.networks.plane_net import load_plane_net
bundle_root: $find_bundle_root('standard_plane_biometry')
weights: $f'{@bundle_root}/models/model.pt'
device: $get_default_device()
size: [160, 224]
# Refines each head with the edge network that edge.yaml trains.
snap_edges: false
edge_weights: $f'{@bundle_root}/models/edge.pt'

# For `python -m monai.bundle run`. `inputs` is a file, directory or manifest, or a list of them. The other ids are the
# options of the command.
dataset_dir: null
inputs: "@dataset_dir"
out: runs/measure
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
network: $load_plane_net(copy.deepcopy(@network_def), @weights, @device)
preprocessing:
  _target_: Compose
  transforms:
    - {_target_: monai_fbw.transforms.panes.LoadFramed, keys: image, mm_per_px: "@mm_per_px"}
    - {_target_: monai_fbw.transforms.panes.ExtractPanesd, keys: image}
inferer:
  _target_: monai_fbw.inferers.coarse_to_fine.CoarseToFineInferer
  size: "@size"
  device: "@device"
  edge_refiner:
    _target_: monai_fbw.inferers.edge_refiner.EdgeRefiner
    _disabled_: $not @snap_edges
    weights: "@edge_weights"
    blend_factors: {head: 0.6}
    device: "@device"
# Thresholds, bias corrections and uncertainties are stored with the weights.
measurement:
  _target_: monai_fbw.transforms.measurement.MeasurePredictiond
  keys: pred
  domain: stills
  exact_perimeter: true
  refuse_truncated: true
postprocessing:
  _target_: Compose
  transforms:
    - "@measurement"
    - {_target_: monai_fbw.transforms.label_map.RasterizeLabelMapd, keys: pred}
    - {_target_: monai_fbw.apps.bundle_reply.PrepareLabelReplyd, keys: pred}
search:
  _target_: monai_fbw.pipelines.frame_search.FrameSearch
  network: "@network"
  size: "@size"
  keep: 5
  keep_nearby: 5
  max_step: 3
  min_score: 0.3
  second_pass_span: 15
pipeline:
  _target_: monai_fbw.pipelines.planes.PlanePipeline
  preprocessing: "@preprocessing"
  network: "@network"
  inferer: "@inferer"
  measurement: "@measurement"
  search: "@search"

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
