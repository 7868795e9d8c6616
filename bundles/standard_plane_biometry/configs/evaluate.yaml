# Overlay on inference.yaml: measures one part of a data set, and writes evaluation.json and validation.html.
+imports:
  - $from monai_fbw.reports.terminal_evaluation import render_evaluation
  - $from monai_fbw.data.annotations import read_labels
  - $from monai_fbw.reports.writer import write_validation
  - $from monai_fbw.evaluation.runner import evaluate_labels
  - $from monai_fbw.data.splits import select_part
labels: ../shared/data/planes/labels.csv
output_dir: runs/evaluate
# test, all, or the validation or training patients as train.yaml splits them
part: test
folds: 8
validation_fold: 0

rows: $select_part(read_labels(@labels), @part, @folds, @validation_fold)
evaluation: $evaluate_labels(@pipeline, @rows)
run:
  - $print(render_evaluation(@evaluation))
  - $write_validation(@evaluation, @output_dir)
