"""Python commands in processes of their own, forked from one that has already imported the large libraries."""

import atexit
import gc
import multiprocessing
import os
import runpy
import signal
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["pandas", "hydra", "nmmr.api", "nmmr.training"])


class Python:
    """`python ARGUMENTS`, as the leader of a new process group."""

    def __init__(self, *arguments, cwd, env=None):
        self.folder = TemporaryDirectory()
        given = [str(argument) for argument in arguments], cwd, dict(env or os.environ), self.folder.name
        self.process = CONTEXT.Process(target=_run, args=given)
        self.process.start()
        self.pid = self.process.pid

    def poll(self):
        return self.process.exitcode

    def wait(self, timeout=120):
        """Sets `returncode`, `stdout` and `stderr`."""
        self.process.join(timeout)
        self.returncode = self.poll()
        if self.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
            raise TimeoutError
        self.stdout, self.stderr = (Path(self.folder.name, str(number)).read_text() for number in (1, 2))
        return self


def _run(arguments, cwd, environment, folder):
    gc.freeze()
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for number in (1, 2):
        os.dup2(os.open(Path(folder, str(number)), os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a suite in a shell's background ignores Ctrl-C
    multiprocessing.process._parent_process = None  # or a sweep would take itself for a launcher's worker
    multiprocessing.set_start_method(None, force=True)
    sys.argv = arguments[1:] if arguments[0] in ("-m", "-c") else arguments
    try:
        if arguments[0] == "-m":
            runpy.run_module(arguments[1], run_name="__main__")
        elif arguments[0] == "-c":
            exec(arguments[1], {})
        else:
            runpy.run_path(arguments[0], run_name="__main__")
    finally:
        threading._shutdown()  # as when Python ends, which also stops a launcher's workers
        atexit._run_exitfuncs()
