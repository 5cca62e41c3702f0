import json

import pytest
from safetensors.numpy import save_file

import ngraph.transformers as ngt


@pytest.fixture(autouse=True)
def _transformer(request):
    """Published models are compiled. For tiny ones, that would take most of the time."""
    name = "cpu" if request.node.get_closest_marker("slow") else "numpy"
    with ngt.allocate_transformer(name).as_default():
        yield


@pytest.fixture
def publish(tmp_path_factory, monkeypatch):
    """Makes an example find a model in a folder, which is returned, and not on the hub."""
    folder = tmp_path_factory.mktemp("hub")

    def publish(example, config, weights):
        (folder / "config.json").write_text(json.dumps(config))
        save_file(weights, folder / "model.safetensors")
        monkeypatch.setattr(example, "hf_hub_download", lambda _, name: str(folder / name))
        return folder

    return publish
