# Overlay on inference.yaml, for stills: AutoFB as published, with no refusals. Add one network's overlay.
weights: runs/autofb/model.pt
side: 1024
encoder_weights: null
search: null
inferer:
  _target_: monai_fbw.inferers.autofb.SquareResizeInferer
  side: "@side"
  device: "@device"
measurement#exact_perimeter: false
measurement#refuse_truncated: false
