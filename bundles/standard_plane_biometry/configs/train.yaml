# Trains the plane network on label tables, then fits its calibration on the validation patients.
# Run the same command after an interruption, and it resumes from the last epoch.
imports:
  - $import operator
  - $import torch
  - $from monai_fbw.apps.bundle import get_default_device
  - $from monai_fbw.data.annotations import read_labels
  - $from monai_fbw.data.splits import select_part
  - $from monai_fbw.training.planes.budget import scale_learning_rate
  - $from monai_fbw.training.planes.export import calibrate_weights
  - $from monai_fbw.training.planes.export import publish_weights
  - $from monai_fbw.training.planes.fine_tuning import get_trainable_parameters
  - $from monai_fbw.training.planes.fine_tuning import prepare_network
  - $from monai_fbw.training.planes.phantom_examples import generate_phantom_examples
  - $from monai_fbw.training.planes.run_settings import find_bundle_weights
  - $from monai_fbw.training.planes.run_settings import get_output_directory
  - $from monai_fbw.training.planes.run_settings import hash_file
  - $from monai_fbw.training.planes.run_settings import hash_labels
  - $from monai_fbw.training.planes.workers import get_default_worker_count
# If set, training starts from this bundle's models/model.pt, and replaces it.
bundle_root: null
dataset_dir: ../shared/data
# One label table or data set, or a list of them.
labels: ["$f'{@dataset_dir}/planes/labels.csv'", "$f'{@dataset_dir}/sweeps/labels.csv'"]
output_dir: $get_output_directory(@bundle_root, @labels_hash)
initial_weights: $find_bundle_weights(@bundle_root)
pretrained: resnet18.a1_in1k
device: $get_default_device()
num_workers: $get_default_worker_count(@device)
seed: 0
size: [160, 224]
epochs: 12
# These follow from the number of training images.
samples_per_epoch: $@budget.samples_per_epoch
batch_size: $@budget.batch_size
simulated_per_class: $@budget.phantom_count
simulated_short_bones: "@simulated_per_class"
learning_rate: $scale_learning_rate(@batch_size)
final_learning_rate: $@learning_rate / 400
weight_decay: 0.05
folds: 8
validation_fold: 0
without_scanners: []
class_shares: {head: 0.23, abdomen: 0.31, femur: 0.17, off_plane_head: 0.06, off_plane_trunk: 0.03, other: 0.20}
simulated_share: 0.1
first_mining_epoch: 2
replace_annotations: true
freeze_batch_norm: false
frozen: []

labels_hash: $hash_labels(@train#dataset#data, @validate#dataset#data)
budget:
  _target_: monai_fbw.training.planes.budget.TrainingBudget
  image_count: $len(@train#dataset#data)
trained_weights: $f'{@output_dir}/model.pt'
network_def:
  _target_: monai_fbw.networks.plane_net.PlaneNet
  pretrained: "@pretrained"
network: $prepare_network(@network_def, @initial_weights, @device)
loss:
  _target_: monai_fbw.training.planes.loss.PlaneLoss
optimizer:
  _target_: torch.optim.AdamW
  params: $get_trainable_parameters(@network, @frozen)
  lr: "@learning_rate"
  weight_decay: "@weight_decay"
  fused: true
lr_scheduler:
  _target_: torch.optim.lr_scheduler.OneCycleLR
  optimizer: "@optimizer"
  max_lr: "@learning_rate"
  total_steps: $@train#trainer#max_epochs * len(@train#dataloader) + 2
  pct_start: $max(0.04, 2 / @lr_scheduler#total_steps)
  anneal_strategy: linear
  div_factor: 10
  final_div_factor: $@learning_rate / 10 / @final_learning_rate
  cycle_momentum: false
prepare_batch:
  _target_: monai_fbw.training.planes.batches.NestedPrepareBatch
skip_validation: $not @validate#dataset#data
skip_mining: false
val_interval: 1

train:
  preprocessing:
    _target_: monai_fbw.training.planes.augmentation.RandPlaneViewd
    size: "@size"
  dataset:
    _target_: monai_fbw.training.planes.dataset.PlaneDataset
    data: $select_part(read_labels(@labels), 'training', @folds, @validation_fold, @without_scanners)
    transform: "@train#preprocessing"
    simulated: $generate_phantom_examples(@simulated_per_class, @simulated_short_bones, @num_workers)
    num_workers: "@num_workers"
    example_filter: null
  dataloader:
    _target_: monai_fbw.training.planes.workers.create_loader
    dataset: "@train#dataset"
    batch_size: "@batch_size"
    sampler:
      _target_: monai_fbw.training.planes.sampling.BalancedSampler
      items: $@train#dataset.data
      class_shares: "@class_shares"
      simulated_share: "@simulated_share"
      sample_count: "@samples_per_epoch"
    num_workers: "@num_workers"
    device: "@device"
  inferer:
    _target_: monai_fbw.networks.precision.AutocastInferer
  handlers:
    - _target_: LrScheduleHandler
      lr_scheduler: "@lr_scheduler"
      epoch_level: false
      print_lr: false
    - _target_: monai_fbw.training.planes.mining.HardExampleMiner
      _disabled_: "@skip_mining"
      network: "@network"
      items: $@train#dataset.data
      size: "@size"
      first_epoch: "@first_mining_epoch"
      num_workers: "@num_workers"
      replace_annotations: "@replace_annotations"
    - _target_: monai_fbw.training.planes.fine_tuning.FreezeBatchNorm
      _disabled_: $not @freeze_batch_norm
      network: "@network"
    - _target_: ValidationHandler
      _disabled_: "@skip_validation"
      validator: "@validate#evaluator"
      interval: "@val_interval"
    - {_target_: ignite.handlers.ProgressBar, disable: null}
    - {_target_: TensorBoardStatsHandler, log_dir: "@output_dir", iteration_log: false}
    - _target_: monai_fbw.training.planes.export.BestWeightsSaver
      path: "@trained_weights"
      network: "@network"
      validator: "@validate#evaluator"
    - _target_: monai_fbw.training.resume.ResumeHandler
      path: $f'{@output_dir}/checkpoint.pt'
      state: {network: "@network", optimizer: "@optimizer", lr_scheduler: "@lr_scheduler"}
      seed: "@seed"
      result_path: "@trained_weights"
      settings:
        labels: "@labels_hash"
        initial_weights: $hash_file(@initial_weights)
        network: $type(@network_def).__name__
        size: "@size"
        epochs: "@train#trainer#max_epochs"
        samples_per_epoch: "@samples_per_epoch"
        batch_size: "@batch_size"
        learning_rate: ["@learning_rate", "@final_learning_rate"]
        weight_decay: "@weight_decay"
        class_shares: "@class_shares"
        simulated: ["@simulated_share", "@simulated_per_class", "@simulated_short_bones"]
        mining: ["@skip_mining", "@first_mining_epoch", "@replace_annotations"]
        frozen: ["@frozen", "@freeze_batch_norm"]
        overlay: null
  trainer:
    _target_: SupervisedTrainer
    device: "@device"
    max_epochs: "@epochs"
    train_data_loader: "@train#dataloader"
    prepare_batch: "@prepare_batch"
    non_blocking: true
    network: "@network"
    optimizer: "@optimizer"
    loss_function: "@loss"
    inferer: "@train#inferer"
    key_train_metric: "@train#key_metric"
    metric_cmp_fn: $operator.lt
    train_handlers: "@train#handlers"
    decollate: false
  key_metric:
    loss:
      _target_: ignite.metrics.Average
      output_transform: $operator.itemgetter('loss')
      device: "@device"

validate:
  preprocessing:
    _target_: monai_fbw.training.planes.validation.FixedPlaneViewd
    size: "@size"
  dataset:
    _target_: monai_fbw.training.planes.dataset.PlaneDataset
    data: $select_part(read_labels(@labels), 'validation', @folds, @validation_fold, @without_scanners, allow_empty=True)
    transform: "@validate#preprocessing"
    num_workers: "@num_workers"
  dataloader:
    _target_: monai_fbw.training.planes.workers.create_loader
    dataset: "@validate#dataset"
    batch_size: 64
    num_workers: "@num_workers"
  inferer: "@train#inferer"
  handlers:
    - {_target_: TensorBoardStatsHandler, log_dir: "@output_dir", iteration_log: false}
  key_metric:
    val_score: {_target_: monai_fbw.training.planes.validation.PlaneMetrics}
  evaluator:
    _target_: SupervisedEvaluator
    device: "@device"
    val_data_loader: "@validate#dataloader"
    prepare_batch: "@prepare_batch"
    network: "@network"
    inferer: "@validate#inferer"
    key_val_metric: "@validate#key_metric"
    val_handlers: "@validate#handlers"
    decollate: false

initialize:
  - $monai.utils.set_determinism(seed=@seed)
run:
  - $@train#trainer.run()
  - $calibrate_weights(@trained_weights, @validate#dataset#data, @trained_weights, size=@size, device=@device)
  - $publish_weights(@trained_weights, @bundle_root)
