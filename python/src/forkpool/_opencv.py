"""Stops OpenCV's threads for a fork. Both processes start them again when they need them."""

from __future__ import annotations

import sys

from . import _known, _threads

_has_lost_threads = False


def holds(library: str) -> bool:
    package = _known.package_of(library)
    return package is not None and package.name == "OpenCV"


def obstacle() -> str | None:
    """Why its threads cannot be stopped now, with what follows from that and the remedy."""
    if _has_lost_threads or not hasattr(sys.modules.get("cv2"), "setNumThreads"):
        return "a child that uses it runs on one thread; use it only after the fork"
    # `setNumThreads` frees what a running call uses, and even a waiting thread may wake and call.
    if len(sys._current_frames()) > 1:
        return (
            "a child that uses it runs on one thread, since another thread may be inside it now; "
            "fork before you start other threads"
        )
    return None


def pause() -> int | None:
    """The count to pass to `resume`: `None` if it has no threads, and 0 if they must stay."""
    if "cv2" not in sys.modules or not any(holds(it.library or "") for it in _threads.native()):
        return None
    if obstacle():
        return 0
    cv2 = sys.modules["cv2"]
    count = int(cv2.getNumThreads())
    cv2.setNumThreads(1)
    return count


def resume(count: int | None, is_child: bool) -> None:
    global _has_lost_threads
    if count:
        sys.modules["cv2"].setNumThreads(count)
    elif count == 0 and is_child:
        # From now on `setNumThreads` would wait for threads that are gone.
        _has_lost_threads = True
