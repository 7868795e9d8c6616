# Overlay on inference.yaml: reads one stack of sweeps, and writes the ACOUSLIC-AI challenge's two output files.
+imports:
  - $from monai_fbw.apps.bundle import run_acouslic
dataset_dir: /input/images/stacked-fetal-ultrasound
out: /output
# The challenge's pixel spacing, for a stack whose header has none.
mm_per_px: 0.28
run:
  - $run_acouslic(@pipeline, @inputs, @output_dir, @mm_per_px)
