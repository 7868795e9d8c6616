# U-Net on MobileNetV2. It needs the package's `autofb` extra.
network_def:
  _target_: segmentation_models_pytorch.Unet
  encoder_name: tu-mobilenetv2_100.ra_in1k
  encoder_weights: "@encoder_weights"
  in_channels: 1
  classes: 4
