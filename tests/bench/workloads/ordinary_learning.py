"""Ordinary layers, losses and optimisers."""

import jax
import jax.numpy as jnp
from harness import RANDOM_KEY, Input, Tree, bf16, f32, indices, ordinary
from jax import Array, lax
from kernels import cross_entropy, layer_norm, rms_norm

LEAVES = [
    f32(*shape) for shape in [(1024, 1024), (1024,), (1024, 4096), (4096,), (3, 3, 64, 64)] * 8
]


def convolve(x: Array, w: Array, stride: int = 1, groups: int = 1) -> Array:
    order = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, w, (stride, stride), "SAME", dimension_numbers=order, feature_group_count=groups
    )


def energy(x: Array) -> Array:
    return jnp.square(x.astype(jnp.float32)).sum()


@ordinary(bf16(8192, 4096), bf16(8192, 4096))
def swiglu_grad(a: Array, b: Array) -> Tree:
    return jax.grad(lambda a, b: energy(jax.nn.silu(a) * b), (0, 1))(a, b)


@ordinary(bf16(16384, 2048), f32(2048))
def rms_norm_grad(x: Array, scale: Array) -> Tree:
    return jax.grad(lambda x, s: energy(rms_norm(x, s)), (0, 1))(x, scale)


@ordinary(bf16(64, 3136, 96), f32(96), f32(96))
def narrow_layer_norm_grad(x: Array, scale: Array, shift: Array) -> Tree:
    return jax.grad(lambda *a: energy(layer_norm(*a)), (0, 1, 2))(x, scale, shift)


@ordinary(f32(64, 56, 56, 128), f32(128))
def batch_norm_grad(x: Array, scale: Array) -> Tree:
    def loss(x: Array, scale: Array) -> Array:
        normal = (x - x.mean((0, 1, 2))) * lax.rsqrt(x.var((0, 1, 2)) + 1e-5)
        return energy(jax.nn.relu(normal * scale))

    return jax.grad(loss, (0, 1))(x, scale)


@ordinary(f32(32, 128, 64, 64))
def batch_norm_nchw(x: Array) -> Array:
    return jax.nn.standardize(x, (0, 2, 3))


@ordinary(bf16(16, 128, 128, 128))
def group_norm_nhwc(x: Array) -> Array:
    groups = x.reshape(16, 128 * 128, 32, 4).astype(jnp.float32)
    return jax.nn.silu(jax.nn.standardize(groups, (1, 3))).reshape(x.shape).astype(x.dtype)


@ordinary(f32(16, 256, 256, 32))
def instance_norm(x: Array) -> Array:
    return jax.nn.standardize(x, (1, 2))


@ordinary(bf16(8, 2048, 32, 64), f32(64))
def head_norm(x: Array, scale: Array) -> Array:
    return rms_norm(x, scale).transpose(0, 2, 1, 3)


@ordinary(f32(8, 21, 512, 512), indices(8, 512, 512, below=21))
def segmentation_loss_grad(logits: Array, labels: Array) -> Array:
    return jnp.asarray(jax.grad(lambda x: cross_entropy(x.transpose(0, 2, 3, 1), labels))(logits))


@ordinary(f32(2**21, 10), indices(2**21, below=10))
def ten_class_loss_grad(logits: Array, labels: Array) -> Tree:
    return jax.value_and_grad(cross_entropy)(logits, labels)


@ordinary(bf16(2048, 50257), indices(2048, below=50257))
def smoothed_loss_grad(logits: Array, labels: Array) -> Tree:
    target = jax.nn.one_hot(labels, 50257) * 0.9 + 0.1 / 50257
    return jax.grad(lambda x: -(jax.nn.log_softmax(x.astype(jnp.float32)) * target).sum())(logits)


@ordinary(f32(1024, 32000), f32(1024, 32000))
def distillation_loss(student: Array, teacher: Array) -> Array:
    wanted = jax.nn.log_softmax(teacher / 2)
    return (jnp.exp(wanted) * (wanted - jax.nn.log_softmax(student / 2))).sum(-1).mean()


@ordinary(f32(2**18, 80), f32(2**18, 80))
def focal_loss(logits: Array, target: Array) -> Array:
    p = jax.nn.sigmoid(logits)
    return (jnp.square(p - target) * (jax.nn.softplus(logits) - target * logits)).sum()


@ordinary(bf16(4096, 512), bf16(4096, 512))
def contrastive_loss_grad(a: Array, b: Array) -> Tree:
    def loss(a: Array, b: Array) -> Array:
        logits, labels = a @ b.T, jnp.arange(4096)
        return cross_entropy(logits, labels) + cross_entropy(logits.T, labels)

    return jax.grad(loss, (0, 1))(a, b)


@ordinary(f32(65536, 1000), indices(65536, below=1000))
def top_five_accuracy(logits: Array, labels: Array) -> Array:
    return (lax.top_k(logits, 5)[1] == labels[:, None]).any(-1).mean()


@ordinary(f32(64, 128256), RANDOM_KEY)
def sample_tokens(logits: Array, key: Array) -> Array:
    return jax.random.categorical(key, logits / 0.7)


@ordinary(f32(32, 50257))
def nucleus_filter(logits: Array) -> Array:
    ordered = -jnp.sort(-logits)
    kept = (jnp.cumsum(jax.nn.softmax(ordered), -1) < 0.9).sum(-1, keepdims=True)
    return jnp.where(logits >= jnp.take_along_axis(ordered, kept, -1), logits, -jnp.inf)


@ordinary(bf16(12, 16, 4, 512, 1024), indices(16, 4, below=4), donate=(0,))
def reorder_beams(cache: Array, beams: Array) -> Array:
    return jnp.take_along_axis(cache, beams[None, :, :, None, None], 2)


@ordinary(bf16(64, 4096, 8, 128), bf16(64, 8, 128), indices(64, below=4096), donate=(0,))
def append_to_cache(cache: Array, new: Array, lengths: Array) -> Array:
    return cache.at[jnp.arange(64), lengths].set(new)


@ordinary(f32(10**6, 64), indices(16384, 26, below=10**6))
def embedding_bag(table: Array, ids: Array) -> Array:
    return table[ids].mean(1)


@ordinary(f32(32000, 512), indices(16384, below=32000))
def one_hot_embedding(table: Array, ids: Array) -> Array:
    return jax.nn.one_hot(ids, 32000) @ table


@ordinary(f32(16384, 27, 128))
def feature_interactions(x: Array) -> Array:
    rows, columns = jnp.triu_indices(27, 1)
    return jnp.einsum("bif,bjf->bij", x, x)[:, rows, columns]


@ordinary(LEAVES)
def clip_by_global_norm(grads: Tree) -> Tree:
    norm = jnp.sqrt(sum(map(energy, grads)))
    return [g / jnp.maximum(norm, 1) for g in grads]


@ordinary(LEAVES, LEAVES, donate=(0,))
def trust_ratio_step(params: Tree, grads: Tree) -> Tree:
    norm = jnp.linalg.vector_norm
    return [p - 1e-3 * norm(p) / norm(g) * g for p, g in zip(params, grads, strict=True)]


@ordinary(f32(8192, 8192), f32(8192), f32(8192))
def factored_moments(g: Array, rows: Array, columns: Array) -> Tree:
    rows, columns = rows + (g * g).mean(1), columns + (g * g).mean(0)
    return g * lax.rsqrt(rows[:, None] * columns / rows.mean()), rows, columns


@ordinary(bf16(2048, 8192))
def newton_schulz(x: Array) -> Array:
    for _ in range(5):
        gram = x @ x.T
        x = 3.4 * x + (-4.8 * gram + 2.0 * gram @ gram) @ x
    return x


@ordinary(LEAVES)
def flatten_tree(params: Tree) -> Array:
    return jnp.concatenate([p.ravel() for p in params])


@ordinary(bf16(8192, 8192))
def quantize_blocks(w: Array) -> Tree:
    blocks = w.reshape(64, 128, 64, 128).astype(jnp.float32)
    scale = jnp.abs(blocks).max((1, 3), keepdims=True) / 448
    return (blocks / scale).astype(jnp.float8_e4m3fn).reshape(w.shape), scale


@ordinary(bf16(8192, 8192))
def quantize_groups(w: Array) -> Tree:
    groups = w.reshape(8192, 256, 32).astype(jnp.float32)
    scale = jnp.abs(groups).max(-1, keepdims=True) / 127
    return jnp.round(groups / scale).astype(jnp.int8), scale


@ordinary(bf16(4096, 4096), bf16(4096, 4096), bf16(4096, 16), bf16(16, 4096))
def low_rank_adapter_grad(x: Array, w: Array, a: Array, b: Array) -> Tree:
    return jax.grad(lambda a, b: energy(x @ w + x @ a @ b), (0, 1))(a, b)


@ordinary(f32(256, 784), f32(784, 128), f32(128, 10), indices(256, below=10))
def gradient_for_each_example(x: Array, w: Array, v: Array, labels: Array) -> Tree:
    def loss(w: Array, x: Array, label: Array) -> Array:
        return cross_entropy(jax.nn.relu(x @ w) @ v, label)

    grads = jax.vmap(jax.grad(loss), (None, 0, 0))(w, x, labels)
    return (grads / jnp.sqrt(jnp.square(grads).sum((1, 2), keepdims=True) + 1)).sum(0)


@ordinary(bf16(64, 56, 56, 96), bf16(7, 7, 1, 96))
def depthwise_convolution_grad(x: Array, w: Array) -> Tree:
    return jax.grad(lambda x, w: energy(convolve(x, w, groups=96)), (0, 1))(x, w)


@ordinary(bf16(8, 2048, 4096), bf16(4, 4096))
def causal_short_convolution(x: Array, w: Array) -> Array:
    padded = jnp.pad(x, ((0, 0), (3, 0), (0, 0)))
    return jax.nn.silu(sum(padded[:, i : i + 2048] * w[i] for i in range(4)))


@ordinary(bf16(128, 224, 224, 3))
def cut_into_patches(x: Array) -> Array:
    return x.reshape(128, 14, 16, 14, 16, 3).transpose(0, 1, 3, 2, 4, 5).reshape(128, 196, 768)


@ordinary(bf16(64, 56, 56, 128))
def shifted_windows(x: Array) -> Array:
    return jnp.roll(x, (3, 3), (1, 2)).reshape(64, 8, 7, 8, 7, 128).transpose(0, 1, 3, 2, 4, 5)


@ordinary(f32(16, 64, 4, 128, 128))
def pixel_shuffle(x: Array) -> Array:
    return x.reshape(16, 64, 2, 2, 128, 128).transpose(0, 1, 4, 2, 5, 3).reshape(16, 64, 256, 256)


@ordinary(bf16(64, 28, 28, 512), bf16(512, 32), bf16(32, 512))
def squeeze_and_excite(x: Array, down: Array, up: Array) -> Array:
    return x * jax.nn.sigmoid(jax.nn.relu(x.mean((1, 2)) @ down) @ up)[:, None, None]


@ordinary(f32(16, 64, 64, 256))
def nearest_upsampling_grad(x: Array) -> Tree:
    return jax.grad(lambda x: energy(jax.image.resize(x, (16, 128, 128, 256), "nearest")))(x)


@ordinary(f32(16, 128, 128, 64))
def bilinear_upsampling(x: Array) -> Array:
    return jax.image.resize(x, (16, 256, 256, 64), "bilinear")


@ordinary(Input((256, 256, 256, 3), jnp.uint8, high=256), indices(256, 2, below=32))
def crop_and_normalize(images: Array, corners: Array) -> Array:
    def crop(image: Array, corner: Array) -> Array:
        return lax.dynamic_slice(image, (corner[0], corner[1], 0), (224, 224, 3))

    return (jax.vmap(crop)(images, corners) / 255 - jnp.array([0.49, 0.46, 0.41])) / 0.22


@ordinary(f32(2048, 4), f32(8192, 4))
def best_overlap(a: Array, b: Array) -> Array:
    low, high = jnp.maximum(a[:, None, :2], b[:, :2]), jnp.minimum(a[:, None, 2:], b[:, 2:])
    return jnp.maximum(high - low, 0).prod(-1).argmax(0)


@ordinary(f32(16384, 64))
def expert_positions(logits: Array) -> Array:
    chosen = jax.nn.one_hot(logits.argmax(-1), 64, dtype=jnp.int32)
    return (jnp.cumsum(chosen, 0) * chosen).sum(-1)


@ordinary(f32(65536, 64), f32(1024, 64))
def nearest_code(x: Array, codes: Array) -> Array:
    return codes[(jnp.square(codes).sum(-1) - 2 * x @ codes.T).argmin(-1)]


@ordinary(f32(10**5, 128), indices(2, 10**6, below=10**5))
def message_passing(x: Array, edges: Array) -> Array:
    return jax.ops.segment_sum(x[edges[0]], edges[1], 10**5)


@ordinary(f32(2**21, 8), indices(2**21, below=10**5))
def edge_softmax(scores: Array, ends: Array) -> Array:
    weights = jnp.exp(scores - jax.ops.segment_max(scores, ends, 10**5)[ends])
    return weights / jax.ops.segment_sum(weights, ends, 10**5)[ends]


@ordinary(f32(1024, 4096), f32(1024, 4096))
def discounted_returns(rewards: Array, goes_on: Array) -> Tree:
    def step(later: Array, now: Tree) -> Tree:
        return (now[0] + 0.99 * now[1] * later,) * 2

    return lax.scan(step, jnp.zeros(4096), (rewards, goes_on), reverse=True)[1]


@ordinary(f32(256, 128, 32), f32(64, 32), f32(32, 32))
def small_gated_rnn(xs: Array, gate: Array, w: Array) -> Tree:
    def step(h: Array, x: Array) -> Tree:
        z = jax.nn.sigmoid(jnp.concatenate([x, h], -1) @ gate)
        return (z * h + (1 - z) * jnp.tanh(h @ w + x),) * 2

    return lax.scan(step, jnp.zeros((128, 32)), xs)[1]


@ordinary(f32(2**18, 3))
def positional_encoding(points: Array) -> Array:
    angles = (points[..., None] * 2.0 ** jnp.arange(10)).reshape(-1, 30)
    return jnp.concatenate([points, jnp.sin(angles), jnp.cos(angles)], -1)


@ordinary(f32(65536, 128), f32(65536, 128, 3))
def volume_rendering(density: Array, colour: Array) -> Array:
    opacity = 1 - jnp.exp(-jax.nn.relu(density))
    return ((opacity * jnp.cumprod(1 - opacity, -1))[..., None] * colour).sum(1)


@ordinary(f32(64, 4, 128, 128), f32(1000), indices(64, below=1000), RANDOM_KEY)
def add_diffusion_noise(x: Array, levels: Array, times: Array, key: Array) -> Array:
    level = levels[times][:, None, None, None]
    return jnp.sqrt(level) * x + jnp.sqrt(1 - level) * jax.random.normal(key, x.shape)
