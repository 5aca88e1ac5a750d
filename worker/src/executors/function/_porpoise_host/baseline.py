"""The state of the process between calls."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found, unused-ignore]  # The enums of `signal` cost more than the calls.
import _thread
import os
import resource
import sys
import threading
import time

OWN_FOLDERS = (os.path.dirname(os.environ["PORPOISE_FILES"]) + "/", os.getcwd() + "/")
SIGNALS = (_signal.SIGTERM, _signal.SIGINT, _signal.SIGALRM, _signal.SIGCHLD, _signal.SIGPIPE)


class Baseline:
    """The state of the process after the import. What a call changes of it is put back, or else ends the process."""

    def __init__(self) -> None:
        # A module that changes folder means that for its functions too.
        self.workdir = os.getcwdb()
        self.path = list(sys.path)
        self.objects = [sys.stdin, sys.stdout, sys.stderr]
        self.environ = os.environ
        self.stdout, self.stderr = os.dup(1), os.dup(2)
        self.handlers = list(map(_signal.getsignal, SIGNALS))
        self.threads = set(threading.enumerate())
        self.thread_count = _thread._count()
        self.umask = os.umask(0o077)
        os.umask(self.umask)
        self.lowest_free = -1

    def enter_workdir(self) -> None:
        try:
            if os.getcwdb() == self.workdir:
                return
        except FileNotFoundError:
            pass  # The folder has been made again.
        os.chdir(self.workdir)

    def restore(self, took: float) -> str | None:
        """Returns what the call has left that cannot be put back."""
        _signal.alarm(0)
        os.umask(self.umask)
        if sys.path != self.path:
            sys.path[:] = self.path
        if list(map(_signal.getsignal, SIGNALS)) != self.handlers:
            for number, handler in zip(SIGNALS, self.handlers):
                _signal.signal(number, _signal.SIG_DFL if handler is None else handler)
        if self.objects != [sys.stdin, sys.stdout, sys.stderr] or self.environ is not os.environ:
            return "a standard stream or os.environ replaced"
        try:
            sys.stdout.flush()
            sys.stderr.flush()
            os.dup2(self.stdout, 1)
            os.dup2(self.stderr, 2)
            lowest_free = os.dup(1)
            os.close(lowest_free)
            # A call that takes less has had no time to open two files, and to close the first.
            if lowest_free != self.lowest_free or took > 50e-6:
                self.lowest_free = lowest_free
                if left := self.open_files():
                    return left
        except (OSError, ValueError):
            return "a standard stream closed, or no descriptor free"
        if (self.thread_count or _thread._count()) and (left := self.running_threads()):
            return left
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return None
        return "a process running"

    def open_files(self) -> str | None:
        """What is buffered for a file in the task's folders would miss this attempt, and might reach a later one."""
        numbers = os.listdir("/proc/self/fd")
        if len(numbers) > resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2:
            return f"{len(numbers)} files open"
        for number in set(numbers) - {"0", "1", "2", str(self.stdout), str(self.stderr), str(self.lowest_free)}:
            try:
                path = os.readlink(f"/proc/self/fd/{number}")
                # The link's own mode shows how the file was opened.
                if path.startswith(OWN_FOLDERS) and os.lstat(f"/proc/self/fd/{number}").st_mode & 0o200:
                    return f"the file {os.path.basename(path)} open for writing"
            except FileNotFoundError:
                pass  # One of the import's threads has closed it.
        return None

    def running_threads(self) -> str | None:
        new = [thread for thread in threading.enumerate() if thread not in self.threads and not is_native(thread)]
        # One that has just handed over its result may need a moment to end.
        end = time.monotonic() + 0.02
        for thread in new:
            thread.join(max(0.0, end - time.monotonic()))
        names = [thread.name for thread in new if thread.is_alive()]
        if names or _thread._count() > self.thread_count:
            return f"a thread running ({', '.join(names) or 'unnamed'})"
        return None


def is_native(thread: threading.Thread) -> bool:
    """Whether it is a library's own, which `threading` knows only because it has called into Python."""
    return isinstance(thread, threading._DummyThread)
