"""End what a process of ours has started, even after that process is gone."""

import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil


def on_our_end(script: str, *arguments: str) -> subprocess.Popen[bytes]:
    """A shell that runs `script` once this process has ended, however that happens, or its input is closed.
    `$said` holds the line that it was given before that, if any."""
    quiet = subprocess.DEVNULL
    command = ["sh", "-c", f"read said; {script}", "sh", *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True)


def kill_marked(variable: str, mark: str, spare: int = 0) -> int:
    """Processes that inherited this value, though they may have left both their session and their tree."""
    killed = 0
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != spare and process.environ().get(variable) == mark:
                process.kill()
                killed += 1
    return killed


if __name__ == "__main__":  # after a killed driver: Ray's agents outlive it if it dies while they start
    while kill_marked("HOME", sys.argv[1]):
        time.sleep(0.2)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
