"""GPT-2 with its matmuls, attention and layer norms on Smalt, compared with PyTorch's.

It runs on a GPU if PyTorch sees one, and else on the emulator. It needs `pip install torch transformers`, which
downloads the model's 500 MB on first use.
"""

import argparse
import copy
import sys
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import smalt
from smalt import ops

MODEL = "openai-community/gpt2"


@ops.fused_matmul
def expand(tile: Any, bias: Any) -> Any:
    """GPT-2's activation is the tanh form of GELU, which the library does not have."""
    x = tile + bias
    return 0.5 * x * (1 + smalt.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


class Decoder:
    """Keeps each layer's keys and values, so that a new token costs one row."""

    def __init__(self, model: Any) -> None:
        self.model = model.transformer
        config = model.config
        self.cache = self.model.wte.weight.new_empty(config.n_layer, 2, 1, config.n_head, config.n_positions, 64)
        self.length = 0

    def logits(self, tokens: Any) -> Any:
        def norm(x: Any, layer: Any) -> Any:
            return ops.layer_norm(x, layer.weight, layer.bias, layer.eps, out=torch.empty_like(x, dtype=torch.half))

        def add_linear(total: Any, x: Any, layer: Any) -> Any:
            return ops.matmul(x, layer.weight, bias=layer.bias, residual=total, out_dtype=torch.float)

        start, self.length = self.length, self.length + len(tokens)
        x = self.model.wte.weight[tokens].float() + self.model.wpe.weight[start : self.length]
        for block, cache in zip(self.model.h, self.cache, strict=True):
            mixed = ops.matmul(norm(x, block.ln_1), block.attn.c_attn.weight, bias=block.attn.c_attn.bias)
            qkv = mixed.view(1, len(tokens), 3, -1, 64).permute(2, 0, 3, 1, 4)
            cache[:, :, :, start : self.length] = qkv[1:]
            heads = ops.attention(qkv[0], *cache[:, :, :, : self.length], causal=True)
            x = add_linear(x, heads[0].transpose(0, 1).flatten(1), block.attn.c_proj)
            x = add_linear(x, expand(norm(x, block.ln_2), block.mlp.c_fc.weight, block.mlp.c_fc.bias), block.mlp.c_proj)
        return ops.matmul(norm(x, self.model.ln_f), self.model.wte.weight.T, out_dtype=torch.float)


@torch.no_grad()  # type: ignore[untyped-decorator]
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The blue pigment in old paintings was made from")
    parser.add_argument("--tokens", type=int, default=8, help="how many to generate")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    halves = AutoModelForCausalLM.from_pretrained(MODEL).to(device, torch.half)
    reference = copy.deepcopy(halves).float()
    tokens = torch.tensor(tokenizer.encode(options.prompt), device=device)
    if not 0 < len(tokens) <= halves.config.n_positions - options.tokens or options.tokens < 1:
        parser.error(f"the prompt and the new tokens must each be at least 1, and {halves.config.n_positions} in all")

    decoder, logits, new = Decoder(halves), [], tokens
    for _ in range(options.tokens):
        logits.append(decoder.logits(new))
        new = logits[-1][-1:].argmax(-1)
        tokens = torch.cat([tokens, new])
    wanted = reference(tokens[None, :-1]).logits[0]
    error = float((torch.cat(logits) - wanted).abs().max() / wanted.abs().max())
    agreeing = int((wanted.argmax(-1) == tokens[1:])[-options.tokens :].sum())
    print(tokenizer.decode(tokens))
    print(f"{agreeing} of {options.tokens} greedy tokens are PyTorch's; logits differ by {error:.1e} of the largest")
    return 0 if agreeing == options.tokens and error < 2**-9 else 1


if __name__ == "__main__":
    sys.exit(main())
