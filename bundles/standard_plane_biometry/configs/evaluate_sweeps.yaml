# Overlay on inference.yaml and evaluate.yaml: scores labelled blind sweeps, as `fbw evaluate --sweeps` does.
+imports:
  - $from monai_fbw.evaluation.sweep_runner import evaluate_sweeps
  - $from monai_fbw.pipelines.loading import load_pipeline
labels: ../shared/data/sweeps/labels.csv
sweep_pipeline: $load_pipeline('blind_sweep_weight', weights=@weights, device=@device)
evaluation: $evaluate_sweeps(@sweep_pipeline, @rows)
