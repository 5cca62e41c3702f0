"""Record what timm and transformers compute with the published weights that examples/ loads.

Run it from the repository's root, with torch, timm, transformers and matplotlib installed.
"""

from pathlib import Path

import matplotlib.cbook
import numpy as np
import timm
import torch
from PIL import Image

import transformers

TARGET = Path(__file__).parent.parent / "tests" / "examples" / "recorded.npz"
PROMPT = "The best way to learn a new language is"


def resnet() -> dict[str, np.ndarray]:
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    photo = Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    return {"resnet_logits": model(transform(photo)[None])[0].numpy()}


def gpt2() -> dict[str, np.ndarray]:
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, use_kernels=False).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    given = tokenizer(tokenizer.eos_token + PROMPT, return_tensors="pt")
    ids, result = given.input_ids[0], model(**given, labels=given.input_ids)
    continued = model.generate(**given, do_sample=False, max_new_tokens=24)[0]
    return {
        "prompt": np.array(PROMPT),
        "ids": ids.numpy(),
        # Every hundredth token keeps the file small, and the loss depends on all of them.
        "gpt2_logits": result.logits[0, :, ::100].numpy(),
        "loss": result.loss.numpy(),
        "continuation": continued[len(ids) :].numpy(),
    }


if __name__ == "__main__":
    with torch.no_grad():
        np.savez_compressed(TARGET, **resnet(), **gpt2())
