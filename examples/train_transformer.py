"""Trains a two-layer transformer for 20 steps on Smalt's operations, beside the same model on PyTorch's own.

It runs on a GPU if PyTorch sees one, and else on the emulator. The task is to continue runs of consecutive tokens.
"""

import sys
from types import SimpleNamespace
from typing import Any

import torch
from torch.nn import functional

import smalt

VOCABULARY, WIDTH, HEADS, LENGTH, BATCH, STEPS = 50, 64, 2, 72, 2, 20
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def torch_matmul(a: Any, b: Any, bias: Any = 0, activation: str | None = None, residual: Any = 0) -> Any:
    return (functional.gelu(a @ b + bias) if activation else a @ b + bias) + residual


TORCH_OPS = SimpleNamespace(
    matmul=torch_matmul,
    attention=lambda q, k, v, causal: functional.scaled_dot_product_attention(q, k, v, is_causal=causal),
    layer_norm=lambda x, weight: functional.layer_norm(x, (WIDTH,), weight),
    rms_norm=lambda x, weight: functional.rms_norm(x, (WIDTH,), weight, 1e-6),
)


def logits_of(ops: Any, weights: dict[str, Any], tokens: Any) -> Any:
    x = weights["embed"][tokens]
    for layer in range(2):
        own = {name: each[layer] for name, each in weights.items()}
        mixed = ops.matmul(ops.layer_norm(x, own["gain"][0]), own["qkv"])
        q, k, v = mixed.view(BATCH, LENGTH, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        x = ops.matmul(ops.attention(q, k, v, causal=True).transpose(1, 2).flatten(2), own["mix"], residual=x)
        wide = ops.matmul(ops.rms_norm(x, own["gain"][1]), own["up"], bias=own["bias"], activation="gelu")
        x = ops.matmul(wide, own["down"], residual=x)
    return ops.matmul(x, weights["embed"].T)


def train(ops: Any, dtype: Any) -> list[float]:
    """The optimiser keeps f32 weights, and each step computes in `dtype`."""
    torch.manual_seed(0)
    shapes = {"qkv": (WIDTH, 3 * WIDTH), "mix": (WIDTH, WIDTH), "up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}
    start = {name: torch.randn(2, *shape) / 20 for name, shape in shapes.items()}
    start |= {
        "embed": torch.randn(VOCABULARY, WIDTH) / 10,
        "gain": torch.ones(2, 2, WIDTH),
        "bias": torch.zeros(2, 4 * WIDTH),
    }
    weights = {name: each.to(DEVICE).requires_grad_() for name, each in start.items()}
    optimiser = torch.optim.Adam(weights.values(), lr=1e-3)
    losses = []
    for _ in range(STEPS):
        tokens = ((torch.randint(VOCABULARY, (BATCH, 1)) + torch.arange(LENGTH + 1)) % VOCABULARY).to(DEVICE)
        logits = logits_of(ops, {name: each.to(dtype) for name, each in weights.items()}, tokens[:, :-1])
        loss = functional.cross_entropy(logits.flatten(0, 1).float(), tokens[:, 1:].flatten())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def main() -> int:
    ours, theirs = train(smalt.ops, torch.bfloat16), train(TORCH_OPS, torch.float32)
    print("step  Smalt, bf16  PyTorch, f32")
    for step in range(STEPS):
        print(f"{step:>4}{ours[step]:>13.4f}{theirs[step]:>14.4f}")
    gap = max(abs(mine / wanted - 1) for mine, wanted in zip(ours, theirs, strict=True))
    print(f"The losses differ by at most {gap:.2%}.")
    return 0 if gap < 0.01 and ours[-1] < ours[0] / 2 else 1


if __name__ == "__main__":
    sys.exit(main())
