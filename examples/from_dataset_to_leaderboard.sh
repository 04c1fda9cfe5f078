#!/usr/bin/env bash
# From a dataset's raw files to a leaderboard that holds a model of your own.
#
#   examples/from_dataset_to_leaderboard.sh DATASET FOLDER [options of `viewcast leaderboard`]
#
# The model is own_model.py's, unless MODEL names another file.py:Class. See examples/README.md.
set -euo pipefail
(($# >= 2)) || { echo "Usage: $0 DATASET FOLDER [options of viewcast leaderboard]" >&2; exit 2; }
dataset=$1 out=$2
shift 2
model=${MODEL:-$(dirname "$0")/own_model.py:TurnNet}

viewcast import "$dataset" -o "$out/traces.parquet"
viewcast inspect "$out/traces.parquet" --report "$out/traces.html"
viewcast leaderboard "$out/traces.parquet" -o "$out/board" \
  --model audience --model bundled:crowd --model "$model" "$@"
