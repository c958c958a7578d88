"""Set up the process that runs a job."""

import atexit
import ctypes
import gc
import os
import platform
import sys
import warnings

import torch

from custom.command.settings import check_command_line
from custom.errors import print_briefly

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def started_by_monai() -> bool:
    """Whether this is `python -m monai.bundle`, and no other program that runs a config."""
    return getattr(sys.modules["__main__"].__spec__, "name", "") == "monai.bundle.__main__"


def leave() -> None:
    """End a command that has succeeded, without the quarter of a second that Python takes to dismantle torch."""
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def begin() -> None:
    """The first step of every job's `initialize`."""
    sys.excepthook = print_briefly
    if started_by_monai():
        check_command_line()
    warnings.filterwarnings("ignore", category=FutureWarning, module="monai")
    # The libraries' objects live to the end, and searching them for garbage costs half a second, most of it at exit.
    gc.freeze()
    if platform.libc_ver()[0] == "glibc":
        # glibc hands each large tensor back to the system, and faulting it in again takes a third of a CPU's time.
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 64 << 20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 256 << 20)


def join_group() -> str:
    """Join the processes that `torchrun` started, and return this one's device."""
    device = f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu"
    if device != "cpu":
        torch.cuda.set_device(device)
    torch.distributed.init_process_group("gloo" if device == "cpu" else "nccl")
    return device
