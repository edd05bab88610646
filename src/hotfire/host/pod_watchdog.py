"""Deletes an owner's pods if hotfire dies: that is, if its standard input closes before a byte comes."""

import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

_PATIENCE_S = 120
# The API server may still be creating a pod when hotfire dies.
_SECOND_LOOK_S = 1


def main(owner: str, note: str, namespace: str, context: str) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    if sys.stdin.buffer.read(1):
        Path(note).unlink(missing_ok=True)
        return
    from hotfire.cluster.client import Cluster
    from hotfire.cluster.loop import finish
    from hotfire.cluster.pods import delete_pods
    from hotfire.common.errors import RunnerError

    deadline, looks = time.monotonic() + _PATIENCE_S, 0
    while time.monotonic() < deadline:
        with suppress(RunnerError):
            finish(delete_pods(Cluster(context or None, namespace), lambda _: True, owner))
            if (looks := looks + 1) > 1:
                Path(note).unlink(missing_ok=True)
                return
        time.sleep(_SECOND_LOOK_S)


if __name__ == "__main__":
    main(*sys.argv[1:])
