"""Gives a forked child its threads back where that can be done, and names the libraries where not.

    import forkpool
    forkpool.protect()  # first thing

Importing the package only registers it with threadpoolctl 3, if that is installed.
"""

from contextlib import suppress as _suppress

from ._local import ForkLocal
from ._protect import protect
from ._status import Runtime, Status, status
from ._warning import ForkWarning

__all__ = ["ForkLocal", "ForkWarning", "Runtime", "Status", "protect", "status"]

# Version 2 has no class from which another library's controller could derive.
with _suppress(ImportError):
    from ._threadpoolctl import register as _register

    _register()
