#!/usr/bin/env bash
# From a viewing log and its video to a fine-tuned model, a bandwidth report and a service.
#
#   examples/from_log_to_service.sh LOG VIDEO FOLDER [options of `viewcast import`]
#
# examples/README.md explains each step, and the variables in capitals.
set -euo pipefail
(($# >= 3)) || { echo "Usage: $0 LOG VIDEO FOLDER [options of viewcast import]" >&2; exit 2; }
log=$1 video=$2 out=$3
shift 3
name=$(basename "$video")
id=${VIDEO_ID:-${name%.*}}
views=$out/views.parquet manifest=$out/manifests/$id

# Importing again would leave the run beside traces that it was not trained on.
[[ ! -e $out/run/config.json ]] || { echo "$out holds a finished run. Name a new folder." >&2; exit 1; }

# The log and the video come first, so that a fault in either stops the job before training.
viewcast import "$log" -o "$views" --dropped "$out/dropped.csv" "$@"
viewcast inspect "$views" --video "$id" --picture "$video" --report "$out/axes.html"
viewcast package "$video" --tiles "${TILES:-4x8}" -o "$manifest"

viewcast train crowd "$views" --steps "${STEPS:-1000}" -o "$out/run"
# The bundled crowd is refused on public traces that it was trained on.
viewcast evaluate "$views" --model crowd --model "$out/run" --report "$out/accuracy.html" ||
  viewcast evaluate "$views" --model last-pose --model "$out/run" --report "$out/accuracy.html"

if [[ -z ${NETWORK:-} ]]; then
  # Made-up links, in seconds and Mbit/s, around 40, 60 and 80% of this video's top rung.
  NETWORK=$out/made-up-links
  mkdir -p "$NETWORK"
  top_kbps=$(python3 -c 'import json, sys; print(int(json.load(sys.stdin)["bitrates_kbps"][-1]))' \
    < "$manifest/manifest.json")
  for percent in 40 60 80; do
    bps=$((top_kbps * 10 * percent))
    printf '0 %se-6\n20 %se-6\n30 %se-6\n' $((bps * 6 / 5)) $((bps * 3 / 5)) $bps > "$NETWORK/$percent.txt"
  done
fi
viewcast simulate "$views" --video "$id" --model "$out/run" --manifest "$manifest" \
  --network "$NETWORK" --report "$out/bandwidth.html"

viewcast audience "$views" -o "$out/audiences"
exec viewcast serve --model "$out/run" --audience "$out/audiences" --manifests "$out/manifests" \
  --video "$video" --video-id "$id" --port "${PORT:-8000}"
