# Overlay on train.yaml: AutoFB's published recipe. Add one network's overlay, and weighted.yaml for its wCE.
+imports:
  - $import monai_fbw.training.planes.autofb as autofb
output_dir: runs/autofb
side: 1024
crop: $@side // 2
epochs: 600
# The size of the paper's three training folds, which hold the three planes about equally.
samples_per_epoch: 260
class_shares: {head: 1, abdomen: 1, femur: 1}
batch_size: 8
learning_rate: 0.001
simulated_per_class: 0
skip_mining: true
skip_validation: true
validate#dataset#data: []
decay_epochs: [75, 150]
folds: 4
encoder_weights: true
class_weights: null
loss:
  _target_: DiceCELoss
  lambda_dice: 0
  to_onehot_y: true
  softmax: true
  weight: "@class_weights"
optimizer:
  _target_: torch.optim.Adam
  params: $@network.parameters()
  lr: "@learning_rate"
lr_scheduler:
  _target_: torch.optim.lr_scheduler.MultiStepLR
  optimizer: "@optimizer"
  milestones: "@decay_epochs"
train#handlers#0#epoch_level: true
train#dataset#example_filter: $autofb.is_annotated_plane
train#handlers#7#settings#overlay: ["@side", "@crop", "@decay_epochs", "$str(@class_weights)"]
train#dataloader#drop_last: true
train#preprocessing:
  _target_: Compose
  transforms:
    - {_target_: monai_fbw.training.planes.autofb.ResizeToSquared, side: "@side"}
    - {_target_: RandFlipd, keys: [image, label], prob: 0.5, spatial_axis: 1}
    - _target_: RandAffined
      keys: [image, label]
      prob: 0.8
      rotate_range: 0.3
      scale_range: [0.2, 0.2]
      translate_range: $[@side / 16] * 2
      mode: [bilinear, nearest]
      padding_mode: zeros
    - {_target_: RandSpatialCropd, keys: [image, label], roi_size: "@crop"}
    - {_target_: RandScaleIntensityd, keys: image, factors: 0.2, prob: 0.5}
    - {_target_: RandShiftIntensityd, keys: image, offsets: 0.1, prob: 0.5}
    - {_target_: ToTensord, keys: [image, label], track_meta: false}
early_stop:
  _target_: EarlyStopHandler
  patience: 50
  score_function: $autofb.get_training_score
  trainer: "@train#trainer"
run:
  - $@early_stop.attach(@train#trainer)
  - $@train#trainer.run()
