"""PyTorch jobs whose bottlenecks are known, for the scope to judge.

    python3 scripts/measure/jobs.py NAME [SECONDS]

A job prints `ready` once it has warmed up, and runs for SECONDS. With no SECONDS it runs until
its standard input ends, and answers each line there: an empty one with its steps so far, and a
name by changing to that job. It ends with a line of JSON that has the bytes it copied in.
"""

import json
import random
import select
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torchvision

MIB = 1 << 20
WARM_UP_STEPS = 3
WARM_UP_SECONDS = 0.5


@dataclass
class Job:
    step: Callable[[], object]
    bytes_in_per_step: int = 0


def images(pinned: bool) -> torch.Tensor:
    """A batch of 147 MiB."""
    return torch.randn(256, 3, 224, 224, pin_memory=pinned)


def resnet_trainer() -> Callable[[torch.Tensor], None]:
    model = torchvision.models.resnet18().cuda().to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    labels = torch.randint(1000, (256,), device="cuda")

    def train(batch: torch.Tensor) -> None:
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(batch), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()

    return train


def resnet(pinned: bool, loader_seconds: float = 0, jitter: float = 0) -> Job:
    batch, train = images(pinned), resnet_trainer()

    def step() -> None:
        time.sleep(loader_seconds * random.uniform(1 - jitter, 1 + jitter))
        train(batch.to("cuda", non_blocking=True))

    return Job(step, batch.nbytes)


def multiplier(products: int) -> Callable[[], None]:
    """Each product takes about 1.5 ms on an H100."""
    matrix = torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda")

    def multiply() -> None:
        for _ in range(products):
            torch.mm(matrix, matrix)
        torch.cuda.current_stream().synchronize()

    return multiply


def copy_then_multiply(pinned: bool, products: int) -> Job:
    batch, multiply = images(pinned), multiplier(products)

    def step() -> None:
        batch.to("cuda", non_blocking=True)
        multiply()

    return Job(step, batch.nbytes)


def streamed_weights() -> Job:
    weights = torch.randn(8192, 10240, dtype=torch.bfloat16, pin_memory=True)
    vector = torch.randn(10240, dtype=torch.bfloat16, device="cuda")
    return Job(lambda: (weights.to("cuda", non_blocking=True) @ vector)[0].item(), weights.nbytes)


def results_out(fresh: bool) -> Job:
    on_host, train = images(pinned=False), resnet_trainer()
    batch = on_host.cuda()

    def step() -> None:
        train(batch)
        if fresh:
            batch.cpu()
        else:
            on_host.copy_(batch)

    return Job(step)


def small_copies(size: int) -> Job:
    pieces = torch.zeros(2000, size, dtype=torch.uint8, pin_memory=True)
    target = pieces.cuda()
    pairs = list(zip(target.unbind(), pieces.unbind(), strict=True))
    multiply = multiplier(1)

    def step() -> None:
        for destination, source in pairs:
            destination.copy_(source, non_blocking=True)
        multiply()

    return Job(step, pieces.nbytes)


def thrashing() -> Job:
    """The CPU and a kernel take turns to touch every page of a small managed buffer."""
    import ctypes

    import cupy
    import numpy

    size = 256 * MIB
    memory = cupy.cuda.malloc_managed(size)
    on_gpu = cupy.ndarray((size // 4,), cupy.float32, memory)
    on_host = numpy.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(memory.ptr))

    def step() -> None:
        on_host[::4096] = 1
        cupy.add(on_gpu, 1, out=on_gpu)
        cupy.cuda.Device().synchronize()

    return Job(step, size)


def kernel_reading_host_memory() -> Job:
    import cupy

    pinned = torch.zeros(128 * MIB, pin_memory=True)
    memory = cupy.cuda.UnownedMemory(pinned.data_ptr(), pinned.nbytes, pinned, 0)
    mapped = cupy.ndarray(pinned.shape, cupy.float32, cupy.cuda.MemoryPointer(memory, 0))
    target = cupy.empty_like(mapped)
    return Job(lambda: cupy.add(mapped, 1, out=target)[0].item(), pinned.nbytes)


def hidden_copies() -> Job:
    """The next batch is fetched from pageable memory, on a second stream, while kernels run."""
    batch, side = images(pinned=False), torch.cuda.Stream()
    matrix = torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda")

    def step() -> None:
        for _ in range(50):
            torch.mm(matrix, matrix)
        with torch.cuda.stream(side):
            batch.to("cuda")
        torch.cuda.synchronize()

    return Job(step, batch.nbytes)


def tiny_kernels(read_each_result: bool) -> Job:
    number = torch.zeros(16, device="cuda")

    def step() -> None:
        for _ in range(1000):
            number.add_(1)
            if read_each_result:
                number[0].item()
        torch.cuda.synchronize()

    return Job(step)


def resting() -> Job:
    held = torch.zeros(MIB, device="cuda")

    def step() -> torch.Tensor:
        time.sleep(0.1)
        return held

    return Job(step)


JOBS: dict[str, Callable[[], Job]] = {
    "pageable": partial(resnet, pinned=False),
    "pinned": partial(resnet, pinned=True),
    "slow-loader": partial(resnet, pinned=True, loader_seconds=0.1),
    "streamed-weights": streamed_weights,
    "fresh-host-memory": partial(results_out, fresh=True),
    "products": lambda: Job(multiplier(10)),
    "small-copies": partial(small_copies, 4096),
    "thrashing": thrashing,
    "hidden-copies": hidden_copies,
    "medium-copies": partial(small_copies, 65536),
    "pageable-out": partial(results_out, fresh=False),
    "uneven-loader": partial(resnet, pinned=True, loader_seconds=0.06, jitter=0.5),
    "slow-loader-pageable": partial(resnet, pinned=False, loader_seconds=0.25),
    "short-pageable": partial(copy_then_multiply, pinned=False, products=4),
    "short-pinned": partial(copy_then_multiply, pinned=True, products=4),
    "long-pageable": partial(copy_then_multiply, pinned=False, products=200),
    "barely-computing": partial(copy_then_multiply, pinned=True, products=1),
    "mapped-memory": kernel_reading_host_memory,
    "launches": partial(tiny_kernels, read_each_result=False),
    "round-trips": partial(tiny_kernels, read_each_result=True),
    "resting": resting,
}


class Runner:
    def __init__(self, name: str) -> None:
        self.job = JOBS[name]()
        self.steps = 0
        while self.steps < WARM_UP_STEPS:
            self.step()
        self.run_for(WARM_UP_SECONDS)
        print("ready", flush=True)

    def step(self) -> None:
        self.job.step()
        self.steps += 1

    def run_for(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            self.step()

    def run_until_asked(self) -> str:
        while not select.select([sys.stdin], [], [], 0)[0]:
            self.step()
        return sys.stdin.readline()

    def report(self) -> None:
        bytes_in = self.steps * self.job.bytes_in_per_step
        progress = {"time_s": time.perf_counter(), "steps": self.steps, "bytes_in": bytes_in}
        print(json.dumps(progress), flush=True)


def main() -> None:
    runner = Runner(sys.argv[1])
    if sys.argv[2:]:
        runner.run_for(float(sys.argv[2]))
    else:
        while line := runner.run_until_asked():
            if line.strip():
                del runner
                runner = Runner(line.strip())
            else:
                runner.report()
    runner.report()


if __name__ == "__main__":
    main()
