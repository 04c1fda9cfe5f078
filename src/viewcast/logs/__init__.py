"""Users' logs, read and checked. `datasets.reading.read_traces` is the way in."""
