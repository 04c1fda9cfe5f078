"""Gathers viewers' questions, since a batch of 16 takes only twice as long as one."""

import asyncio
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Generic, TypeVar

from viewcast.serving.metrics import Metrics

MAX_BATCH = 64
_REST_PER_SOCKET_S = 2.5e-6
_LONGEST_REST_S = 0.005
"""With shorter rests, 2,000 viewers' batches are so small that their fixed cost fills a core."""

_In = TypeVar("_In")
_Out = TypeVar("_Out")


class Batcher(Generic[_In, _Out]):
    """Runs `work` in the event loop: a batch is over sooner than a thread could be handed it.

    A lone viewer is answered at once. With many, batches are spaced so that they fill.
    """

    def __init__(self, work: Callable[[Sequence[_In]], Sequence[_Out]], metrics: Metrics) -> None:
        self.sockets = 0
        """How many viewers are connected."""
        self._work, self._metrics = work, metrics
        self._waiting: list[tuple[_In, asyncio.Future[_Out], float]] = []
        self._last_ran = 0.0

    def submit(self, item: _In) -> "asyncio.Future[_Out]":
        """Put an item in the next batch. The future gets its result, or its own error."""
        loop, now = asyncio.get_running_loop(), perf_counter()
        if not self._waiting:
            rest_s = min(self.sockets * _REST_PER_SOCKET_S, _LONGEST_REST_S)
            loop.call_later(max(self._last_ran + rest_s - now, 0), self._run)
        future: asyncio.Future[_Out] = loop.create_future()
        self._waiting.append((item, future, now))
        return future

    def _run(self) -> None:
        batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._run)
        self._settle([(item, future) for item, future, _ in batch if not future.cancelled()])
        self._last_ran = now = perf_counter()
        self._metrics.forecasts.inc(len(batch))
        self._metrics.batch_size.observe(len(batch))
        for _, _, since in batch:
            self._metrics.seconds.observe(now - since)

    def _settle(self, batch: Sequence[tuple[_In, "asyncio.Future[_Out]"]]) -> None:
        try:
            results = self._work([item for item, _ in batch]) if batch else []
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
            else:
                # Only the viewer who caused the error may get it.
                for entry in batch:
                    self._settle([entry])
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)
