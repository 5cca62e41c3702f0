"""The transformer of Vaswani et al. (2017), and its parts."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar

import ngraph.core as ng
from ngraph.graph.op import Op
from ngraph.graph.origins import as_eager
from ngraph.nn import init
from ngraph.nn.attention import MultiheadAttention
from ngraph.nn.containers import ModuleList
from ngraph.nn.dropout import Dropout
from ngraph.nn.linear import Linear
from ngraph.nn.module import Module, weight_dtype
from ngraph.nn.normalization import LayerNorm
from ngraph.ops.elementwise.base import typed
from ngraph.util import checks

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

_ACTIVATIONS: dict[str, Callable[[Op], Op]] = {"relu": ng.relu, "gelu": ng.gelu}


class _Layer(Module):
    """Residual branches: one for each of `_attentions`, and then a feed-forward network."""

    _attentions: ClassVar[tuple[str, ...]]
    self_attn: MultiheadAttention

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Op], Op] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        name = type(self).__name__
        shared: dict[str, Any] = {"bias": bias, "dtype": weight_dtype(name, device, dtype)}
        if not callable(activation):
            known = checks.one_of(*_ACTIVATIONS)(f"{name}'s activation", activation)
            activation = _ACTIVATIONS[known]
        for attention in self._attentions:
            layer = MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **shared)
            setattr(self, attention, layer)
        self.linear1 = Linear(d_model, dim_feedforward, **shared)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **shared)
        for number in range(1, len(self._attentions) + 2):
            setattr(self, f"norm{number}", LayerNorm(d_model, layer_norm_eps, **shared))
            setattr(self, f"dropout{number}", Dropout(dropout))
        self.norm_first, self.activation = bool(norm_first), activation

    def _through(self, given: Any, *attentions: Callable[[Op], Op]) -> Op:
        x = ng.cast(given, self.self_attn._matrices()[0].dtype)
        for number, branch in enumerate([*attentions, self._feed_forward], 1):
            norm, dropout = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
            x = x + dropout(branch(norm(x))) if self.norm_first else norm(x + dropout(branch(x)))
        return x

    def _feed_forward(self, x: Op) -> Op:
        y: Op = self.linear2(self.dropout(self.activation(self.linear1(x))))
        return y


def _attending(
    layer: Module, memory: Any, mask: Any, padding: Any, is_causal: bool
) -> Callable[[Op], Op]:
    """`layer` as a branch, which attends to `memory`, or without one to its own input."""

    def branch(x: Op) -> Op:
        source = x if memory is None else memory
        masks = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": is_causal}
        y: Op = layer(x, source, source, need_weights=False, **masks)[0]
        return y

    return branch


class TransformerEncoderLayer(_Layer):
    """Self-attention, and then a feed-forward network, each with a residual and a norm."""

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Any,
        src_mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool = False,
    ) -> Op:
        own = _attending(self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        return self._through(src, own)


class TransformerDecoderLayer(_Layer):
    """`TransformerEncoderLayer`, with attention to `memory` after the self-attention."""

    _attentions = ("self_attn", "multihead_attn")
    multihead_attn: MultiheadAttention

    def forward(
        self,
        tgt: Any,
        memory: Any,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Op:
        if memory is None:
            raise TypeError("TransformerDecoderLayer needs a memory to attend to, not None")
        own = _attending(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        masks = memory_mask, memory_key_padding_mask, memory_is_causal
        return self._through(tgt, own, _attending(self.multihead_attn, memory, *masks))


class _Stack(Module):
    _fixed = ("num_layers",)

    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        self.num_layers = checks.count(f"{type(self).__name__}'s num_layers", num_layers)
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(self.num_layers))
        self.norm = norm

    def _through(self, x: Any, *memory: Any, **masks: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *memory, **masks)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of `encoder_layer`, and then `norm`. The last two arguments are only hints."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Any,
        mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool | None = None,
    ) -> Any:
        masks = {"src_mask": mask, "src_key_padding_mask": src_key_padding_mask}
        return self._through(src, is_causal=bool(is_causal), **masks)


class TransformerDecoder(_Stack):
    """Copies of `decoder_layer`, and then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Any,
        memory: Any,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        return self._through(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    """A `TransformerEncoder` of `src`, to which a `TransformerDecoder` of `tgt` attends."""

    _fixed = ("d_model", "nhead", "batch_first")

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Op], Op] = "relu",
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        def stack(kind: type[_Stack], layer: type[_Layer], count: int) -> _Stack:
            sizes, flags = (d_model, nhead, dim_feedforward), (batch_first, norm_first, bias)
            first = layer(*sizes, dropout, activation, layer_norm_eps, *flags, dtype=dtype)
            return kind(first, count, LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype))

        dtype = weight_dtype("Transformer", device, dtype)
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self.encoder, self.decoder = custom_encoder, custom_decoder
        if custom_encoder is None:
            self.encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            self.decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        for weight in self.parameters():
            if weight.ndim > 1:
                init.xavier_uniform_(weight)

    def forward(
        self,
        src: Any,
        tgt: Any,
        src_mask: Any = None,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        src_key_padding_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self.decoder(tgt, memory, *masks, tgt_is_causal, memory_is_causal)

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> Op:
        """A causal mask to add to scores: minus infinity above the diagonal, and else zeros."""
        dtype, position = weight_dtype("a mask", device, dtype), as_eager(ng.arange(sz))
        return ng.where(position <= position[:, None], typed(0, dtype), float("-inf"))
