"""Plain CUDA through the driver API: the other process, and the loop to compare loads with."""

import bisect
import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_void_p

MIB = 1 << 20
EMPTY_KERNEL = (
    b".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry nothing() { ret; }\n"
)


class Cuda:
    """A context on GPU 0 with a pinned buffer and a GPU buffer, held while the block runs."""

    def __init__(self, size: int = 512 * MIB) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")
        self.size = size
        self.context, self.host, self.device = c_void_p(), c_void_p(), c_void_p()
        self.log: list[tuple[float, int]] = []

    def call(self, name: str, *arguments: object) -> None:
        if code := getattr(self.library, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {code}")

    def __enter__(self) -> "Cuda":
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(self.context), 0)
        self.call("cuCtxSetCurrent", self.context)
        self.call("cuMemHostAlloc", byref(self.host), c_size_t(self.size), 0)
        self.device = self.allocate(self.size)
        return self

    def __exit__(self, *_: object) -> None:
        self.call("cuDevicePrimaryCtxRelease_v2", 0)

    def allocate(self, size: int) -> c_void_p:
        start = c_void_p()
        self.call("cuMemAlloc_v2", byref(start), c_size_t(size))
        return start

    def copy_in(self, count: int) -> int:
        for _ in range(count):
            self.call("cuMemcpyHtoDAsync_v2", self.device, self.host, c_size_t(self.size), None)
        self.call("cuCtxSynchronize")
        return count * self.size

    def copy_rate(self, seconds: float) -> float:
        began, moved = time.perf_counter(), 0
        while time.perf_counter() - began < seconds:
            moved += self.copy_in(16)
        return moved / (time.perf_counter() - began)

    def launch_rate(self, seconds: float) -> float:
        module, kernel = c_void_p(), c_void_p()
        self.call("cuModuleLoadData", byref(module), EMPTY_KERNEL)
        self.call("cuModuleGetFunction", byref(kernel), module, b"nothing")
        began, launches = time.perf_counter(), 0
        while time.perf_counter() - began < seconds:
            for _ in range(1000):
                self.library.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
            self.call("cuCtxSynchronize")
            launches += 1000
        return launches / (time.perf_counter() - began)

    @contextmanager
    def copying(self, pause: float = 0) -> Iterator[None]:
        """Copies into the GPU in the background, resting `pause` seconds after each copy."""
        stop = threading.Event()

        def run() -> None:
            self.call("cuCtxSetCurrent", self.context)
            moved = 0
            while not stop.is_set():
                self.log.append((time.time(), moved))
                moved += self.copy_in(1)
                self.log.append((time.time(), moved))
                stop.wait(pause)

        self.log.clear()
        thread = threading.Thread(target=run)
        thread.start()
        time.sleep(0.5)
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def moved_by(self, moment: float) -> float:
        """The payload that `copying` had delivered at a time of day."""
        while self.log[-1][0] <= moment:
            time.sleep(0.01)
        index = bisect.bisect(self.log, (moment, 0))
        (start, before), (end, after) = self.log[index - 1], self.log[index]
        return before + (after - before) * (moment - start) / max(end - start, 1e-9)
