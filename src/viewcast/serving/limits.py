"""What one client may ask of the service, and how it is told no."""

from viewcast.errors import ViewcastError

MAX_QUESTION_BYTES = 1 << 20
MAX_QUESTION_SAMPLES = 10_000
MAX_MESSAGE_BYTES = 1 << 17
MAX_VIEWING_BYTES = 32 << 20
MAX_VIEWING_SAMPLES = 250_000
MAX_STATE_CHARS = 1 << 16
MAX_VIDEO_CHARS = 512
MAX_ROWS, MAX_COLS = 32, 64
MAX_HEADER_BYTES = 64 << 10
MAX_PIPELINED_REQUESTS = 16
MAX_UNREAD_BYTES = 1 << 20

HEADER_TIMEOUT_S = 10.0
"""From a connection's opening, or its last answer, to the end of a request's headers."""
BODY_TIMEOUT_S = 30.0
UNREAD_TIMEOUT_S = 30.0
"""For a client that has stopped reading its answers."""
DRAIN_S = 10
"""For the requests that are in progress when the service is told to stop."""


class RefusalError(ViewcastError):
    """Bad input with an HTTP status of its own. Any other `ViewcastError` is a 422."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def status_of(error: ViewcastError) -> int:
    """The HTTP status that answers this error."""
    return error.status if isinstance(error, RefusalError) else 422
