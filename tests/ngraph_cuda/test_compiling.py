"""What NVRTC makes of the benchmark's kernels. This needs no driver."""

import importlib.metadata
import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.graph.positions import positional_axes
from ngraph.schedule.pipeline import make_schedule
from ngraph_cuda import nvrtc
from ngraph_cuda.generate import Generator
from ngraph_cuda.schedule import form_launches, multiply_adds
from ngraph_cuda.target import TARGET, target_for, with_tf32
from tests.marks import slow
from tools.bench import workloads
from tools.bench.networks import NETWORKS, jitted_step


class Scheduled(Exception):
    pass


class SourceOnly(ngt.Transformer):
    target = TARGET

    def compile(self, program):
        self.schedule = make_schedule(program, self.target, form_launches)
        self.source = Generator(self.schedule, target=self.target).source
        return SimpleNamespace(bind=lambda state: self.refuse)

    def refuse(self, *arguments):
        raise Scheduled


def cubins_without_spills(source):
    for capability in (80, 90):
        cubin, log = nvrtc.compile_source(source, capability)

        assert cubin.startswith(b"\x7fELF")
        usage = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", log)
        assert len(usage) >= source.count("__global__")
        assert {spilled for _, spilled in usage} == {"0"}
        # The library's sine keeps a large argument's digits on the stack.
        assert {stack for stack, _ in usage} == {"0"} or re.search(r"= f_(sin|cos)\(", source)
        yield cubin


def scheduled(name, precision, **changes):
    transformer, (step, batch) = SourceOnly(), jitted_step(name, **changes)
    transformer.target = with_tf32(TARGET) if precision == "tf32" else TARGET
    dtype = precision if "16" in precision else None
    with transformer.as_default(), ng.autocast(dtype), pytest.raises(Scheduled):
        step(*batch)
    return transformer


@pytest.mark.parametrize("scale", [1, slow(16)])
@pytest.mark.parametrize(
    "name", ["logreg", "mlp", "convnet", slow("lstm"), slow("attention"), "embedding"]
)
def test_no_benchmark_kernel_spills_registers(name, scale, monkeypatch):
    workload, transformer = workloads.load(name), SourceOnly()
    monkeypatch.setattr(ngt, "make_transformer", lambda: transformer)
    workload.with_ngraph(workload.problem(False, scale))

    assert all(cubins_without_spills(transformer.source))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "precision"), [*((name, "bfloat16") for name in NETWORKS), ("resnet18", "tf32")]
)
def test_a_network_that_fills_the_device_fits_it_and_spills_no_registers(name, precision):
    own = scheduled(name, precision, sizes="large")

    assert own.schedule.arena_bytes < 40 * 2**30
    assert all(cubins_without_spills(own.source))


def test_16_bit_images_are_read_through_their_windows():
    transformer, image = SourceOnly(), np.zeros((8, 16, 32, 32), "float16")
    x, w = (ng.placeholder(positional_axes(n), "float16") for n in (image.shape, (16, 16, 3, 3)))

    transformer.computation(ng.conv(x, w, padding=1), x, w)

    # A padded copy and the float32 sums may be stored, but not the windows, which are 9 copies.
    assert transformer.schedule.arena_bytes < 4 * image.nbytes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "precision", "instruction"),
    [
        *[("resnet", "bfloat16", "BF16"), ("resnet", "tf32", "TF32")],
        *[("long_context", "bfloat16", "BF16"), ("long_context", "float16", "HMMA.16816.F32 ")],
    ],
)
def test_the_resnet_and_the_gpt_multiply_on_tensor_cores(name, precision, instruction, tmp_path):
    own = scheduled(name, precision)
    [program] = (
        x for x in importlib.metadata.files("nvidia-cuda-nvdisasm") if x.name == "nvdisasm"
    )

    counts = multiply_adds(own.schedule, own.target)
    assert sum(n for maker, n in counts.items() if "tensor" in maker) >= 0.95 * counts.total()
    for cubin in cubins_without_spills(own.source):
        (tmp_path / "step.cubin").write_bytes(cubin)
        text = subprocess.check_output([program.locate(), "-c", tmp_path / "step.cubin"], text=True)
        assert any("HMMA" in line and instruction in line for line in text.splitlines())


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_cublas_takes_every_product_of_a_gpt(precision):
    own = scheduled("gpt", precision, width=512, layers=1)

    [maker] = multiply_adds(own.schedule, own.target)

    assert maker == f"{'ordinary' if precision == 'float32' else 'tensor'} cores, cuBLAS"


def test_grids_follow_the_multiprocessors():
    def blocks(multiprocessors):
        transformer, x = SourceOnly(), ng.placeholder({"N": 2**28})
        transformer.target = target_for(90, multiprocessors)
        transformer.computation(ng.cumsum(x, "N"), x)
        launches = Generator(transformer.schedule, target=transformer.target).launches
        return {launch.blocks for own in launches.values() for launch in own}

    assert (blocks(132), blocks(20)) == ({8 * 132}, {8 * 20})
