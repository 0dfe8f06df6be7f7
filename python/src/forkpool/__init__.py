"""Makes a process safe to fork: OpenMP and pthreadpool keep their threads in the child.

    import forkpool
    forkpool.protect()  # first thing

Importing the package only registers it with threadpoolctl, if that is installed.
"""

from importlib.util import find_spec as _find_spec

from ._protect import protect
from ._status import Runtime, Status, status
from ._warning import ForkWarning

__all__ = ["ForkWarning", "Runtime", "Status", "protect", "status"]

if _find_spec("threadpoolctl") is not None:
    from ._threadpoolctl import register as _register

    _register()
