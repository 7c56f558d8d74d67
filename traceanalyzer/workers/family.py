"""A process with all that it has started, such as nsys."""

import threading
from contextlib import suppress

import psutil


class Family:
    """One thread may watch it while another kills it."""

    def __init__(self, pid: int) -> None:
        self._head = psutil.Process(pid)
        self._descendants: frozenset[psutil.Process] = frozenset()  # replaced whole, so reading needs no lock
        self._refreshing = threading.Lock()

    def refresh(self) -> None:
        """Descendants are remembered, since they cannot be found once the process between us has died."""
        with self._refreshing:
            found = {process for process in self._descendants if process.is_running()}
            with suppress(psutil.Error):
                found.update(self._head.children(recursive=True))
            self._descendants = frozenset(found)

    def memory_bytes(self) -> int:
        """Resident memory, less mapped files where the system tells them apart, as it can drop those at will."""
        total = 0
        for process in (self._head, *self._descendants):
            with suppress(psutil.Error):
                memory = process.memory_info()
                total += memory.rss - getattr(memory, "shared", 0)
        return total

    def kill(self) -> None:
        with suppress(psutil.Error):
            self._head.suspend()  # so that it starts nothing more
        self.kill_descendants()
        with suppress(psutil.Error):
            self._head.kill()

    def kill_descendants(self) -> None:
        self.refresh()
        for process in self._descendants:
            with suppress(psutil.Error):
                process.kill()
        if psutil.WINDOWS:  # which cannot delete their files until they have gone
            psutil.wait_procs(list(self._descendants), timeout=3)
