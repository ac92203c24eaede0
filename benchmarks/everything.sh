#!/usr/bin/env bash
# Rewrite every table in benchmarks/results. Usage: benchmarks/everything.sh DATA_FOLDER
# The folder holds paper/, tables/ and images/. A stopped run resumes its longest parts.
set -euo pipefail
data=$(realpath "$1")
cd "$(dirname "$0")"

one_thread() { OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=1 python "$@"; }
export -f one_thread
export data

# Accuracy, memory and ratios of CPU time do not need an idle machine, so two run at once.
xargs -P 2 -I {} bash -c 'one_thread {}' <<'LIST'
boosting.py $data
auto.py $data
paper.py $data/paper
torch_accuracy.py $data
audit_coverage.py
deployments.py $data/tables
monitoring.py $data/tables
kernel_accuracy.py
kernel_detection.py $data/tables
kernel_experiments.py
kernel_memory.py
LIST

# These have the machine to themselves.
python linear_speed.py "$data/paper"
python linear_scale.py
python kernel_speed.py
python audit_speed.py
python files_reading.py
python files_memory.py
python cluster.py
python trees_scale.py "$data"
one_thread torch_speed.py
