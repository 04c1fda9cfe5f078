"""What the service tells Prometheus. No label holds a client's text."""

import os
from pathlib import Path

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
    multiprocess,
)

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that names where workers pool their metrics."""


class Metrics:
    """One worker's counters, gauges and histograms."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"viewcast_{name}", meaning, labels, registry=registry)

        self.responses = counter("http_responses", "HTTP answers.", "route", "status")
        self.forecasts = counter("forecasts", "Forecasts made, over HTTP and WebSockets.")
        self.unknown_videos = counter(
            "unknown_video_forecasts", "Forecasts for a video that has no audience."
        )
        self.refused_messages = counter("refused_messages", "WebSocket messages with an error.")
        self.viewings = counter("posted_viewings", "Posts to the store.", "outcome")
        self.store_errors = counter("store_errors", "Failed attempts to read the store.")
        self.reload_errors = counter("reload_errors", "Failed attempts to take up changed files.")
        self.sockets = Gauge(
            "viewcast_websockets",
            "Open WebSockets.",
            registry=registry,
            multiprocess_mode="livesum",
        )
        self.batch_size = Histogram(
            "viewcast_batch_size",
            "Forecasts in a batch.",
            buckets=(1, 2, 4, 8, 16, 32, 64),
            registry=registry,
        )
        self.seconds = Histogram(
            "viewcast_forecast_seconds",
            "From joining a batch to having the answer.",
            buckets=(0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.5),
            registry=registry,
        )

    def text(self) -> bytes:
        """With several workers, their sum, whichever one is asked."""
        if not (folder := os.environ.get(SHARED_FOLDER)):
            return generate_latest(self._registry)
        for gauges in Path(folder).glob("gauge_live*.db"):
            if not _is_running(pid := int(gauges.stem.rpartition("_")[2])):
                multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]
        pooled = CollectorRegistry()
        multiprocess.MultiProcessCollector(pooled)  # type: ignore[no-untyped-call]
        return generate_latest(pooled)


def _is_running(pid: int) -> bool:
    try:
        if os.name == "posix":  # Elsewhere, signal 0 is more than a question.
            os.kill(pid, 0)
    except OSError:
        return False
    return True
