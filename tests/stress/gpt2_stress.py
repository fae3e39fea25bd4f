"""Runs Hugging Face's distilgpt2 with plain jax.jit under the plug-in, beside XLA on the CPU.

It compares the logits of a forward pass, then greedy decoding, and then a pass with the weights as
constants of the program. The weights (350 MB) are downloaded into Hugging Face's cache.
"""

import argparse
import contextlib
import functools
import json
import os
import sys
import tempfile
import time
from pathlib import Path

# JAX looks for plug-ins on the path that it is imported with.
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "clients" / "python"))

import hlod
import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

MODEL = "distilbert/distilgpt2"
LAYERS, HEADS = 6, 12
PROMPT = ["Monday", ",", " Tuesday", ",", " Wednesday", ",", " Thursday", ","]
LENGTH = 12
SPACE = "\u0120"  # As the vocabulary spells it.


def forward(weights, tokens):
    def affine(name, x, product):
        return product(x, weights[f"{name}.weight"]) + weights[f"{name}.bias"]

    def dense(name, x):
        return affine(name, x, jnp.matmul)

    def norm(name, x):
        return affine(name, jax.nn.standardize(x, epsilon=1e-5), jnp.multiply)

    x = jnp.take(weights["wte.weight"], tokens, axis=0) + weights["wpe.weight"][: len(tokens)]
    for layer in (f"h.{number}" for number in range(LAYERS)):
        heads = dense(f"{layer}.attn.c_attn", norm(f"{layer}.ln_1", x))
        query, key, value = jnp.unstack(heads.reshape(len(tokens), 3, HEADS, -1), axis=1)
        attended = jax.nn.dot_product_attention(query, key, value, is_causal=True)
        x += dense(f"{layer}.attn.c_proj", attended.reshape(x.shape))
        hidden = jax.nn.gelu(dense(f"{layer}.mlp.c_fc", norm(f"{layer}.ln_2", x)))
        x += dense(f"{layer}.mlp.c_proj", hidden)
    return norm("ln_f", x) @ weights["wte.weight"].T


def extend(weights, tokens, count):
    """Writes the likeliest token after the first `count`."""
    return tokens.at[count].set(forward(weights, tokens)[count - 1].argmax())


def decode(weights, prompt):
    step = jax.jit(extend, donate_argnames="tokens")
    tokens = jnp.array(prompt + [0] * (LENGTH - len(prompt)))
    for count in range(len(prompt), LENGTH):
        tokens = step(weights, tokens, count)
    return tokens.tolist()


def compare_logits(what, run, xla, exact):
    """hlod may be a few times as far from an f64 evaluation as XLA is."""
    start = time.monotonic()
    logits = np.asarray(run())
    error, xla_error = (np.abs(each - exact).max() for each in (logits, xla))
    seconds = time.monotonic() - start
    print(f"{what}: {seconds:.1f} s; logits within {error:.1e} of f64, XLA's {xla_error:.1e}")
    assert error <= 4 * xla_error
    assert (logits.argmax(axis=1) == exact.argmax(axis=1)).all()


def run_trial():
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    arrays = {
        name.removeprefix("transformer."): array
        for name, array in stored.items()
        if not name.endswith(".attn.bias")  # The causal mask.
    }
    vocabulary = json.loads(Path(hf_hub_download(MODEL, "vocab.json")).read_bytes())
    words = [word.replace(SPACE, " ") for word in sorted(vocabulary, key=vocabulary.get)]
    prompt = [words.index(word) for word in PROMPT]
    tokens = np.array(prompt, np.int32)

    with jax.default_device(jax.devices("cpu")[0]):
        xla = np.asarray(jax.jit(forward)(arrays, tokens))
        decoded_by_xla = decode(jax.device_put(arrays), prompt)
        with jax.enable_x64():
            wide = jax.tree.map(lambda array: array.astype(np.float64), arrays)
            exact = np.asarray(jax.jit(forward)(wide, tokens))

    weights = jax.device_put(arrays)
    assert "hlod" in weights["wte.weight"].device.client.platform_version
    compare_logits("weights as arguments", lambda: jax.jit(forward)(weights, tokens), xla, exact)

    decoded = decode(weights, prompt)
    print("decoded:", "".join(words[token] for token in decoded))
    assert decoded == decoded_by_xla
    assert words[decoded[len(prompt)]] == " Friday"

    closure = functools.partial(forward, weights)
    compare_logits("weights as constants", lambda: jax.jit(closure)(tokens), xla, exact)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True, help="the folder of hlod's programs")
    os.environ["HLOD_BIN"] = parser.parse_args().bin
    with tempfile.TemporaryDirectory() as folder, jax.default_matmul_precision("highest"):
        os.environ["HLOD_CACHE_DIR"] = f"{folder}/cache"
        os.environ["HLOD_SOCKET"] = f"{folder}/hlod.sock"
        os.environ.setdefault("HLOD_DEVICE", "emulator")
        jax.config.update("jax_platforms", "hlod")
        try:
            run_trial()
        finally:
            with contextlib.suppress(hlod.UnavailableError):
                hlod.Client().stop()


if __name__ == "__main__":
    main()
