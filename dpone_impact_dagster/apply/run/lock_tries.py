"""Waiting for a table in short tries, so that others never queue behind us for long."""

import time

from dpone_impact_dagster.targets import Fault, Target

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 8.0


class LockTries:
    """The tries of one batch. Each failed one was rolled back, so a pause holds no table."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._deadline: float | None = None
        self._pause = FIRST_PAUSE_SECONDS

    def pause_after(self, fault: Fault) -> bool:
        """Wait for the next try, or return False if there is to be none."""
        if fault is not Fault.BUSY or not self._target.transactional:
            return False
        if self._deadline is None:
            self._deadline = time.monotonic() + self._target.connection.lock_retry_timeout
        if (left := self._deadline - time.monotonic()) <= 0:
            return False
        time.sleep(min(self._pause, left))
        self._pause = min(self._pause * 2, LONGEST_PAUSE_SECONDS)
        return True
