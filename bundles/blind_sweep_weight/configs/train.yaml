# Trains the blind-sweep paper's regressor on a manifest. The same command resumes an interrupted run.
# Runs under torchrun unchanged. The other files here are overlays on this one, or on evaluate.yaml.
imports:
  - $import operator
  - $import monai_fbw.training.distributed as distributed
  - $import monai_fbw.training.regressor.batches as batches
  - $from monai_fbw.training.regressor.export import export_checkpoint
  - $from monai_fbw.training.regressor.splits import get_run_directory
bundle_root: .
dataset_dir: .
manifest: $@dataset_dir + '/cohort.csv'
name: afs_rafc
output_dir: $'runs/blind_sweep_weight/' + @name
run_dir: $get_run_directory(@output_dir, @fold)
cache_dir: runs/blind_sweep_weight/cache
mm_per_px: null
seed: 0

split_seed: 0
calibration_fraction: 0.1
# For cross-validation: the number of folds, and the index of the one that this run holds out.
folds: null
fold: null

encoder_name: plane
encoder_weights: null
prompts: null
background: null
window_size: null
window_mm_per_px: 1.2
views: 4
in_memory: true

first_pass: cheap
selection: anatomy
top_k: 100
anatomy_share: 0.5
rafc: true
top_l: 50
diversity_window: 10
pooling: pgar
temperature: 0.2
hidden_size: 256
dropout: 0.0
pretrained: false
residual: false

epochs: 100
patience: 5
batch_size: 4
learning_rate: 0.0005

device: $distributed.init_process_group()
encoder:
  _target_: monai_fbw.networks.encoders.build_encoder
  name: "@encoder_name"
  weights: "@encoder_weights"
  size: "@window_size"
  prompts: "@prompts"
  background: "@background"
preprocessing:
  _target_: monai_fbw.regression.features.LoopEncoder
  encoder: "@encoder"
  mm_per_px: "@window_mm_per_px"
  first_pass: "@first_pass"
  selection: "@selection"
  top_k: "@top_k"
  anatomy_share: "@anatomy_share"
  device: "@device"
splits:
  _target_: monai_fbw.training.regressor.splits.split_cohort
  exams:
    _requires_: "@device"
    _target_: monai_fbw.training.regressor.manifest.read_cohort
    manifest: "@manifest"
  seed: "@split_seed"
  calibration_fraction: "@calibration_fraction"
  folds: "@folds"
  fold: "@fold"
data:
  _target_: monai_fbw.training.regressor.data.TrainingData
  splits: "@splits"
  cache:
    _target_: monai_fbw.training.regressor.cache.FeatureCache
    directory: "@cache_dir"
    loop_encoder: "@preprocessing"
    mm_per_px: "@mm_per_px"
  views: "@views"
  residual: "@residual"
  in_memory: "@in_memory"
network_def:
  _target_: monai_fbw.training.regressor.data.build_regressor
  data: "@data"
  seed: "@seed"
  pooling: "@pooling"
  rafc: "@rafc"
  hidden_size: "@hidden_size"
  keep: "@top_l"
  window: "@diversity_window"
  temperature: "@temperature"
  dropout: "@dropout"
  pretrained: "@pretrained"
network: $@network_def.to(@device)
loss:
  _target_: torch.nn.L1Loss
optimizer:
  _target_: torch.optim.Adam
  params: $@network.parameters()
  lr: "@learning_rate"
  fused: true
lr_scheduler:
  _target_: torch.optim.lr_scheduler.CosineAnnealingLR
  optimizer: "@optimizer"
  T_max: "@epochs"

val_interval: 1
validate:
  dataset: $@data.validation_dataset
  dataloader:
    _target_: monai_fbw.training.regressor.batches.build_data_loader
    dataset: "@validate#dataset"
  inferer:
    _target_: SimpleInferer
  key_metric:
    val_loss:
      _target_: ignite.metrics.Loss
      loss_fn: "@loss"
      output_transform: $operator.itemgetter('pred', 'label')
      device: "@device"
  additional_metrics:
    val_mae_g:
      _target_: ignite.metrics.Loss
      loss_fn: $batches.compute_mae_g
      output_transform: $operator.itemgetter('pred', 'label')
      device: "@device"
  handlers:
    - _target_: TensorBoardStatsHandler
      _disabled_: $distributed.is_secondary_rank()
      log_dir: $@run_dir / 'tensorboard'
      iteration_log: false
  evaluator:
    _target_: SupervisedEvaluator
    device: "@device"
    val_data_loader: "@validate#dataloader"
    network: "@network"
    inferer: "@validate#inferer"
    prepare_batch: $batches.prepare_batch
    key_val_metric: "@validate#key_metric"
    additional_metrics: "@validate#additional_metrics"
    metric_cmp_fn: $operator.lt
    val_handlers: "@validate#handlers"
    decollate: false

train:
  dataset: $@data.training_dataset
  dataloader:
    _target_: monai_fbw.training.regressor.batches.build_data_loader
    dataset: "@train#dataset"
    sampler:
      _target_: monai_fbw.training.regressor.batches.ViewSampler
      dataset: "@train#dataset"
      views: "@views"
      batch_size: "@batch_size"
      seed: "@seed"
  inferer:
    _target_: SimpleInferer
  early_stopping: "@train#handlers#3"
  handlers:
    - _target_: ignite.handlers.ProgressBar
      _disabled_: $distributed.is_secondary_rank()
      # Shown on a terminal, in epochs that take over 2 seconds.
      disable: null
      delay: 2
    - _target_: LrScheduleHandler
      lr_scheduler: "@lr_scheduler"
      print_lr: false
    - _target_: ValidationHandler
      validator: "@validate#evaluator"
      interval: "@val_interval"
    - _target_: monai_fbw.training.early_stopping.EarlyStoppingHandler
      validator: "@validate#evaluator"
      network: "@network"
      path: $@run_dir / 'best.pt'
      patience: "@patience"
      interval: "@val_interval"
    - _target_: monai_fbw.training.resume.ResumeHandler
      path: $@run_dir / 'progress.pt'
      result_path: $@run_dir / 'model.pt'
      state:
        network: "@network"
        optimizer: "@optimizer"
        lr_scheduler: "@lr_scheduler"
        early_stopping: "@train#early_stopping"
      settings:
        data: $@data.compute_fingerprint()
        preprocessing: $@preprocessing.settings
        network: $@network.settings
        name: "@name"
        pretrained: "@pretrained"
        epochs: "@epochs"
        patience: "@patience"
        val_interval: "@val_interval"
        batch_size: "@batch_size"
        learning_rate: "@learning_rate"
      seed: "@seed"
  trainer:
    _target_: SupervisedTrainer
    device: "@device"
    max_epochs: "@epochs"
    train_data_loader: "@train#dataloader"
    network: $distributed.wrap_distributed(@network)
    inferer: "@train#inferer"
    optimizer: "@optimizer"
    loss_function: "@loss"
    prepare_batch: $batches.prepare_batch
    train_handlers: "@train#handlers"
    optim_set_to_none: true
    decollate: false

initialize:
  - $monai.utils.set_determinism(seed=@seed)
run:
  - $@train#trainer.run()
  - $export_checkpoint(@network, @data, @name, @run_dir / 'model.pt')
