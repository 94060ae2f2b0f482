"""Servers that a test starts, and always stops."""

import signal
import subprocess
import time
from contextlib import contextmanager


@contextmanager
def running(command, log, **options):
    def listen_for_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with (
        log.open("ab") as output,
        subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=output,
            preexec_fn=listen_for_interrupts,
            **options,
        ) as process,
    ):
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(60)
            except subprocess.TimeoutExpired:
                process.kill()


def eventually(condition, log, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, log.read_text()[-3000:]
        time.sleep(0.5)
    return value
