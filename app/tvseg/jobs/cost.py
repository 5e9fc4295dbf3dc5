"""The estimated memory and time of a job, or of a part of one.

Memory is an upper bound, which tests compare with measured peaks. Time is that of a typical image,
because an overestimate would reject jobs that can finish. `JobRunner` enforces the real limits.
"""

from dataclasses import dataclass

MICROSECOND = 1e-6


@dataclass(frozen=True)
class Cost:
    bytes: float
    seconds: float
    """On one core."""

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.bytes + other.bytes, self.seconds + other.seconds)

    def __mul__(self, factor: float) -> Cost:
        return Cost(self.bytes * factor, self.seconds * factor)

    def is_within(self, limit: Cost) -> bool:
        return self.bytes <= limit.bytes and self.seconds <= limit.seconds
