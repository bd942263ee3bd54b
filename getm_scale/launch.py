"""What torchrun tells a process about its job. Free of torch, so that the command line can ask at once."""

import os

# A rank that dies closes its connections, which its peers notice at once. This is for a machine that falls silent.
TIMEOUT_SECONDS = 600


def launched() -> int:
    """The number of processes in the job."""
    return int(os.environ.get("WORLD_SIZE", 1))


def launched_here() -> int:
    """How many of them share this machine and its memory."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def own_rank() -> int:
    return int(os.environ.get("RANK", 0)) if launched() > 1 else 0
