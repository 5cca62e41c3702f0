"""Tune DistilGPT2 with LoRA on the lines of a text file, then let it continue a prompt.

In a clone of ngraph, first run `pip install . huggingface_hub safetensors 'tokenizers<1'`. Then:

    python examples/lora_gpt2.py lines.txt --prompt "Once upon"
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import ngraph as ng
from ngraph import nn
from ngraph.nn import functional as F

REPOSITORY = "distilbert/distilgpt2"
IGNORED = -100


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        self.heads = heads
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: ng.Op, cache: ng.KeyValueCache | None, position: int) -> ng.Op:
        batch, tokens, _ = x.shape
        q, k, v = self.c_attn(x).reshape(batch, tokens, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        if cache is not None:
            k, v = cache.extended(k, v, position)
        y = ng.attention(q, k, v, causal=True)
        return self.c_proj(y.transpose(0, 2, 1, 3).reshape(x.shape))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = Attention(width, heads)
        up, down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential({"c_fc": up, "act": nn.GELU("tanh"), "c_proj": down})

    def forward(self, x: ng.Op, cache: ng.KeyValueCache | None, position: int) -> ng.Op:
        x = x + self.attn(self.ln_1(x), cache, position)
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        width, self.heads = config["n_embd"], config["n_head"]
        self.context, self.end = config["n_positions"], config["eos_token_id"]
        self.wte = nn.Embedding(config["vocab_size"], width)
        self.wpe = nn.Embedding(self.context, width)
        self.h = nn.ModuleList(Block(width, self.heads) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, ids: ng.Op, caches: list[Any] | None = None, position: int = 0) -> ng.Op:
        """Logits for the token after each of `ids`, which start at `position`."""
        x = self.wte(ids) + self.wpe(position + ng.arange(ids.shape[1]))
        for n, block in enumerate(self.h):
            x = block(x, caches[n] if caches else None, position)
        return F.linear(self.ln_f(x), self.wte.weight)


def pretrained() -> tuple[GPT2, Any]:
    """The model and its tokenizer."""
    model = GPT2(json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_bytes()))
    # The file has each block's matrices as (inputs, outputs), and its causal mask as `attn.bias`.
    weights = {
        name.removeprefix("transformer."): x.T if ".h." in name else x
        for name, x in load_file(hf_hub_download(REPOSITORY, "model.safetensors")).items()
        if not name.endswith(".attn.bias")
    }
    model.load_state_dict(weights)
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    return model, tokenizer


def encoded(text: str, tokenizer: Any, model: GPT2) -> list[int]:
    """The separator, then the tokens of `text`, in which a spelled-out separator stays text."""
    return [model.end, *tokenizer.encode(text).ids]


def padded(rows: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and labels. Padding comes last, where causal attention hides it from the rest."""
    ids = np.full((len(rows), max(map(len, rows))), IGNORED)
    for n, row in enumerate(rows):
        ids[n, : len(row)] = row
    return np.maximum(ids[:, :-1], 0), ids[:, 1:]


def tune(model: GPT2, texts: list[list[int]], epochs: int) -> list[float]:
    """Gives the model adapters, and trains only those. Returns each epoch's loss."""
    nn.add_lora(model, "h.*.attn", rank=8, alpha=16)
    optimizer = ng.optim.AdamW(2e-3)

    def loss(ids: ng.Op, labels: ng.Op) -> ng.Op:
        return F.cross_entropy(model(ids).transpose(0, 2, 1), labels, ignore_index=IGNORED)

    @ng.jit(dynamic=True)
    def train(*batch: ng.Op) -> ng.Op:
        gradients, value = ng.grad(loss, model.train_vars(), return_value=True)(*batch)
        optimizer.update(model.train_vars(), gradients)
        return value

    # A text that is longer than the context becomes several rows.
    span = model.context
    rows = [[*x, model.end][n : n + span + 1] for x in texts for n in range(0, len(x), span)]
    batches, losses = ng.data.Batches(rows, 4, collate=padded), []
    for epoch in range(1, epochs + 1):
        losses.append(float(np.mean([train(*batch) for batch in batches])))
        print(f"epoch {epoch}: loss {losses[-1]:.3f}")
    return losses


def generate(model: GPT2, prompt: list[int], most: int) -> list[int]:
    """The likeliest next token, again and again, until the text or the context ends."""
    shape = 1, model.heads, model.context, model.wte.embedding_dim // model.heads
    caches = [ng.KeyValueCache(shape) for _ in model.h]

    @ng.jit(dynamic=["position"])
    def next_token(ids: ng.Op, position: int) -> ng.Op:
        return model(ids, caches, position)[0, -1].argmax()

    ids, position = list(prompt), 0
    while len(ids) < len(prompt) + most and position < model.context:
        token = int(next_token(np.array([ids[position:]]), position))
        if token == model.end:
            break
        position = len(ids)
        ids.append(token)
    return ids[len(prompt) :]


def main(arguments: list[str] | None = None) -> tuple[list[float], str]:
    parser = argparse.ArgumentParser(description="Tune DistilGPT2 with LoRA, and generate.")
    parser.add_argument("file", type=Path, help="UTF-8, with one text on each line")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--prompt", default="")
    parser.add_argument("--tokens", type=int, default=40, help="the most to generate")
    options = parser.parse_args(arguments)
    try:
        lines = [x for x in options.file.read_text("utf-8-sig").splitlines() if x.strip()]
    except (OSError, UnicodeDecodeError) as error:
        parser.error(f"cannot read {options.file} as UTF-8: {error}")
    if not lines:
        parser.error(f"{options.file} has no text")

    model, tokenizer = pretrained()
    prompt = encoded(options.prompt, tokenizer, model)
    if len(prompt) > model.context:
        parser.error(f"the prompt has {len(prompt)} tokens, and the model takes {model.context}")
    losses = tune(model, [encoded(line, tokenizer, model) for line in lines], options.epochs)
    new = generate(nn.merge_lora(model), prompt, options.tokens)
    print(text := tokenizer.decode(prompt[1:] + new))
    return losses, text


if __name__ == "__main__":
    main()
