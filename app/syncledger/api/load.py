"""What one worker is busy with, and when it takes no more."""

from dataclasses import dataclass

from syncledger.domain import limits
from syncledger.domain.problems import BodyTooLarge, Overloaded

MOST_BODY_BYTES_AT_ONCE = 4 * limits.BODY_BYTES


@dataclass(slots=True)
class Load:
    """What is refused counts too, so every request must `release`."""

    most_requests: int
    requests: int = 0
    body_bytes: int = 0

    def admit(self) -> None:
        self.requests += 1
        if self.requests > self.most_requests:
            raise Overloaded

    def take(self, chunk_bytes: int, body_so_far: int) -> None:
        self.body_bytes += chunk_bytes
        if body_so_far > limits.BODY_BYTES:
            raise BodyTooLarge
        # Large bodies give way first, so that they cannot keep small ones out.
        if self.body_bytes > MOST_BODY_BYTES_AT_ONCE and body_so_far > MOST_BODY_BYTES_AT_ONCE // self.requests:
            raise Overloaded

    def release(self, body_bytes: int = 0) -> None:
        self.requests -= 1
        self.body_bytes -= body_bytes
