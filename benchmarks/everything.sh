#!/usr/bin/env bash
# Rewrite every table in benchmarks/results. Usage: benchmarks/everything.sh DATA_FOLDER
# The folder holds paper/, real-shift/, raw-tables/, tables/ and images/. A script that fails does not stop the others.
# Run raw_peers.py first, in the environment that it describes.
set -u
data=$(realpath "$1")
cd "$(dirname "$0")" || exit
export data
failed=0

# Run the lines of standard input as commands, this many at a time.
run() { tr '\n' '\0' | xargs -0 -t -n 1 -P "$1" bash -c || failed=1; }

# These have the machine to themselves.
run 1 <<'LIST'
python fit_command.py "$data"
python fit_speed.py "$data"
python linear_speed.py "$data/paper"
python glm_speed.py "$data"
python linear_scale.py
python start.py
python kernel_speed.py
python files_reading.py
python files_memory.py
python growth.py
OMP_NUM_THREADS=1 python entities_scale.py
python cluster.py
OMP_NUM_THREADS=1 python torch_speed.py
LIST

# Accuracy, memory and ratios of CPU time do not need an idle machine.
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=1
run 2 <<'LIST'
python boosting.py "$data"
python auto.py "$data"
python meta.py "$data/paper"
python paper.py "$data/paper"
python torch_accuracy.py "$data"
python torch_attacks.py "$data"
python torch_faces.py "$data"
python torch_shortcuts.py "$data"
python audit_coverage.py
python slices.py "$data/tables"
python differences.py
python trees_scale.py
python real_shift.py "$data"
python life.py "$data"
python after_deployment.py "$data"
python deployments.py "$data/tables"
python monitoring.py "$data/tables"
python few_labels.py "$data"
python shipping.py "$data"
python kernel_accuracy.py
python kernel_detection.py "$data/tables"
python kernel_experiments.py
python sets_speed.py peer
python sets_speed.py scale
python sets_experiments.py
PYTHONPATH=.. python sets_accuracy.py
python illustrations.py
LIST
exit $failed
