"""Process-wide settings that make JAX quicker. Importing applies none of them."""

import ctypes
import platform

import jax
import platformdirs

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3


def cache_compilations() -> None:
    """Keeps compiled code on disk, in JAX_COMPILATION_CACHE_DIR if that is set."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update(
            "jax_compilation_cache_dir", str(platformdirs.user_cache_path("cdcgen") / "compiled")
        )
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def keep_freed_memory() -> None:
    """Stops glibc from returning each step's buffers to the kernel, only to fault them in again.

    Only the main thread's arena can keep a buffer of over 64 MiB, so the CPU's computations are launched from the
    calling thread. Making all threads share that arena would cost a tenth of a small step in `malloc`.
    """
    if platform.libc_ver()[0] == "glibc":
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        settings = {M_MMAP_THRESHOLD: 2**30, M_TRIM_THRESHOLD: 2**30, M_TOP_PAD: 2**26}
        for setting, value in settings.items():
            ctypes.CDLL(None).mallopt(setting, value)
