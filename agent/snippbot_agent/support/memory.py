"""Making the C allocator reuse bulk buffers, and give them back afterwards."""

import platform


def reuse_buffers(up_to_bytes: int) -> None:
    """Have glibc keep about twice this much freed memory. Other allocators are unaffected.

    By default it hands each freed chunk of bulk data back to the kernel, and faulting the next one in costs more than
    encrypting it. It raises its thresholds once it has seen a large block freed (see mallopt(3)), so we show it one.
    """
    bytes(up_to_bytes)


def give_back_memory() -> None:
    """Return freed memory to the system, even from the middle of the heap."""
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        ctypes.CDLL(None).malloc_trim(0)
