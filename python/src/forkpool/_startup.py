"""What `forkpool.pth` imports as Python starts, unless `FORKPOOL_PROTECT` is unset or off."""

import os

from . import protect
from ._warning import warn

_value = os.environ["FORKPOOL_PROTECT"]
if _value.strip("\ufeff \t\r\n").lower() in ("1", "true", "yes", "on"):
    try:
        protect()
    except OSError as error:
        warn(f"FORKPOOL_PROTECT is ignored: {error}")
else:
    warn(f"FORKPOOL_PROTECT is ignored, because {_value!r} is neither 1 nor 0")
