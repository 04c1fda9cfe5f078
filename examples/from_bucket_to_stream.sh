#!/usr/bin/env bash
# From viewing logs and videos in a bucket to streams in another, which a CDN can serve as they are.
#
#   examples/from_bucket_to_stream.sh LOGS VIDEOS AUDIENCES STREAMS [options of `viewcast encode`]
#
# For example, once a day:
#
#   examples/from_bucket_to_stream.sh s3://private/logs/day=2027-01-04 s3://private/videos \
#     s3://private/audiences s3://public/streams --scheduler tcp://dask:8786
#
# It needs viewcast[storage], and viewcast[cluster] for --scheduler. The endpoint and the keys come
# from the usual AWS_* variables. Keep AUDIENCES private: a small audience gives its paths away.
set -euo pipefail
(($# >= 4)) || { echo "Usage: $0 LOGS VIDEOS AUDIENCES STREAMS [options of viewcast encode]" >&2; exit 2; }
logs=$1 videos=$2 audiences=$3 streams=$4
shift 4

# This adds to the audiences that are there, and a viewing that is given again counts once.
viewcast audience "$logs" -o "$audiences"

# The first command lists what is due, and the second encodes it. A bad video stops neither.
viewcast encode "$videos" --audience "$audiences" -o "$streams" --dry-run "$@" || true
viewcast encode "$videos" --audience "$audiences" -o "$streams" "$@"

echo "Point a player at $streams/<video>/master.m3u8 or manifest.mpd, through your CDN."
