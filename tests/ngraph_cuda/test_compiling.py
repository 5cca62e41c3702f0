"""What NVRTC makes of the benchmark's kernels. This needs no driver."""

import re
from types import SimpleNamespace

import pytest

import ngraph.transformers as ngt
from ngraph.schedule.pipeline import make_schedule
from ngraph_cuda import nvrtc
from ngraph_cuda.generate import Generator
from ngraph_cuda.schedule import form_launches
from ngraph_cuda.target import TARGET
from tests.marks import slow
from tools.bench import workloads


class SourceOnly(ngt.Transformer):
    def compile(self, program):
        self.source = Generator(make_schedule(program, TARGET, form_launches)).source
        return SimpleNamespace(bind=lambda state: None)


@pytest.mark.parametrize("scale", [1, slow(16)])
@pytest.mark.parametrize(
    "name", ["logreg", "mlp", "convnet", slow("lstm"), slow("attention"), "embedding"]
)
def test_no_benchmark_kernel_spills_registers(name, scale, monkeypatch):
    workload, transformer = workloads.load(name), SourceOnly()
    monkeypatch.setattr(ngt, "make_transformer", lambda: transformer)
    workload.with_ngraph(workload.problem(False, scale))

    for capability in (80, 90):
        cubin, log = nvrtc.compile_source(transformer.source, capability)

        assert cubin.startswith(b"\x7fELF")
        usage = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", log)
        assert len(usage) >= transformer.source.count("__global__")
        assert set(usage) == {("0", "0")}
