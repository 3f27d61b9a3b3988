"""Setting up Python for a process that holds a large picture and must always answer soon."""

import gc
import sys

# Samples and plans are many objects that live for seconds. At Python's own pace they would set off a walk over the
# whole picture several times a minute; at this one it comes every few minutes.
_COLLECTION_THRESHOLDS = (5_000, 5, 100)
# While the node step's thread runs, the event loop waits this long after each read or write of a socket.
_SWITCH_SECONDS = 0.0005


def tune_interpreter() -> None:
    """Call it once everything is imported: what exists by then lives forever, and collections need not walk it."""
    gc.freeze()
    gc.set_threshold(*_COLLECTION_THRESHOLDS)
    sys.setswitchinterval(_SWITCH_SECONDS)
