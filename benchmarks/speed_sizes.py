"""The sizes of the speed benchmarks' inputs: small, usual and ten times the usual."""

TABLES = {"small": (2, 10, 30), "usual": (10, 40, 120), "large": (100, 40, 120)}
"""Videos, viewers and seconds."""
SCENE_SECONDS = (6, 60, 600)
NETWORKS = (1, 10, 100)
LOGS = {
    "Parquet": ("log.parquet", 5_000_000),
    "CSV": ("log.csv", 5_000_000),
    "CSV, 200 viewers interleaved": ("interleaved.csv", 5_000_000),
    "JSON Lines": ("log.jsonl", 5_000_000),
    "Parquet, ten times as much": ("large.parquet", 50_000_000),
}
"""Raw logs at 90 Hz, and their rows."""
LADDER = "2000,6000,18000"
