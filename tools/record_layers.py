"""Record what PyTorch gives for tables of tests/nn: `python -m tools.record_layers linear ...`.

Run it from the repository's root, with the `bench` extra installed. A recording is one flat array,
with an index of where each result starts. Equal results are stored once.
"""

import importlib
import json
import sys

import numpy as np
import torch

from tests.nn import harness


def _tensor(value):
    return torch.tensor(value) if isinstance(value, np.ndarray) else value


def _entries(module):
    parameters = dict(module.named_parameters(remove_duplicate=False))

    def role(name, x):
        return (
            "parameter" if name in parameters else "buffer" if x.is_floating_point() else "counter"
        )

    return [[name, list(x.shape), role(name, x)] for name, x in module.state_dict().items()]


def _results(case, mode):
    layer = case.make(torch.nn)
    module = layer if isinstance(layer, torch.nn.Module) else torch.nn.Module()
    entries = _entries(module.double().train(mode == "train"))
    module.load_state_dict({k: _tensor(x) for k, x in harness.first_state(entries).items()})
    arrays, positions = case.inputs()
    inputs = list(map(_tensor, arrays))
    varied = {name: x for name, x in module.named_parameters() if x.requires_grad}
    varied |= {n: inputs[n].requires_grad_() for n in positions}
    keywords = {key: _tensor(x) for key, x in case.keywords.items()}
    outputs = harness.leaves(case.call(layer, *inputs, **keywords))
    results = {f"output {n}": y for n, y in enumerate(outputs)}
    terms = [y * torch.tensor(harness.cotangent(n, y)) for n, y in enumerate(outputs)]
    if (total := sum(term.sum() for term in terms)).requires_grad:
        total.backward()
    for key, x in varied.items():
        results[f"gradient {key}"] = torch.zeros_like(x) if x.grad is None else x.grad.to_dense()
    state = module.state_dict()
    results |= {f"buffer {name}": state[name] for name, _, role in entries if role != "parameter"}
    return entries, {key: x.detach().double().numpy() for key, x in results.items()}


def record(table):
    index, starts, data = {}, {}, bytearray()
    for name, case in importlib.import_module(f"tests.nn.test_{table}").CASES.items():
        entry = index[name] = {}
        for mode in harness.MODES:
            entry["state"], results = _results(case, mode)
            entry[mode] = {}
            for key, array in results.items():
                if (raw := array.tobytes()) not in starts:
                    starts[raw] = len(data) // array.itemsize
                    data += raw
                entry[mode][key] = starts[raw], array.shape
    path = harness.RECORDED / f"{table}.npz"
    text = np.frombuffer(json.dumps(index).encode(), np.uint8)
    np.savez_compressed(path, index=text, values=np.frombuffer(data))
    print(f"{path.name}: {len(index)} cases, {path.stat().st_size} bytes")


if __name__ == "__main__":
    for table in sys.argv[1:]:
        record(table)
