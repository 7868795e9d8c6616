#!/usr/bin/env bash
# Trains and calibrates the plane weights on any number of label tables. Run it again to resume after an interruption.
# Usage: python scripts/run.py bash scripts/train_planes.sh LABELS.csv... [--ID VALUE]...
# Options set ids of train.yaml, as in --epochs 1 --samples_per_epoch 256 for a short trial.
set -euo pipefail
tables=()
while [ $# -gt 0 ] && [[ $1 != --* ]]; do
  tables+=("$1")
  shift
done
if [ ${#tables[@]} -eq 0 ]; then
  echo "Usage: $0 LABELS.csv... [--ID VALUE]..." >&2
  exit 2
fi
# glibc otherwise returns every large tensor to the system, which slows training on a CPU.
export MALLOC_MMAP_THRESHOLD_=4000000000 MALLOC_TRIM_THRESHOLD_=4000000000
python -m monai.bundle run --config_file "$(dirname "$0")/../bundles/standard_plane_biometry/configs/train.yaml" \
  --labels "$(python -c 'import sys; print(sys.argv[1:])' "${tables[@]}")" "$@"
