"""Process-wide settings. Only tvseg's own commands and workers apply them, never the library."""

import logging

import cv2

GLIBC_MAX_MMAP_THRESHOLD = 32 * 2**20


def configure_process() -> None:
    """Tune the logging, thread pools and allocator of a process that tvseg owns."""
    for name in "tifffile", "imagecodecs":  # They log about files that they read correctly.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    cv2.setNumThreads(0)  # `tvseg.core.threads` assigns the cores.
    # glibc reuses freed blocks up to the size of the largest one freed so far. Without this
    # allocation, page faults on fresh arrays take an eighth of a small job's time.
    bytes(GLIBC_MAX_MMAP_THRESHOLD - 2**20)
