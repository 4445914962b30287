"""Has the memory that a large request needed go back to the system afterwards."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_LARGE = 1 << 20


def map_large_blocks() -> None:
    """Once glibc has freed a large block, it takes the next from its heap, where any small one above it pins it."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _LARGE)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE)  # or each batch would shrink the heap, and the next grow it
