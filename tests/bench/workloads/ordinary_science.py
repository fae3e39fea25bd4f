"""Ordinary statistics, signal processing, simulation and linear algebra."""

import jax
import jax.numpy as jnp
import jax.scipy as jsp
from harness import RANDOM_KEY, Input, Tree, f32, indices, ordinary
from jax import Array, lax


def definite(a: Array) -> Array:
    return a @ a.mT + jnp.eye(a.shape[-1])


def laplacian(u: Array) -> Array:
    return jnp.asarray(sum(jnp.roll(u, s, d) - u for d in range(u.ndim) for s in (-1, 1)))


@ordinary(f32(2**22, 12))
def standardize_columns(x: Array) -> Array:
    return (x - x.mean(0)) / x.std(0)


@ordinary(f32(2**20, 32))
def correlation_matrix(x: Array) -> Array:
    return jnp.corrcoef(x, rowvar=False)


@ordinary(f32(2**25))
def moments_without_nans(x: Array) -> Tree:
    return jnp.nanmean(x), jnp.nanstd(x), jnp.nanmin(x), jnp.nanargmax(x)


@ordinary(f32(2**24, 3))
def bounding_box(points: Array) -> Tree:
    return points.min(0), points.max(0)


@ordinary(f32(2**24, 3))
def unit_vectors(points: Array) -> Array:
    return jnp.asarray(points / jnp.linalg.norm(points, axis=-1, keepdims=True))


@ordinary(f32(2**23, 3), f32(2**23, 3))
def cross_products(a: Array, b: Array) -> Array:
    return jnp.cross(a, b)


@ordinary(f32(2**23, 3), f32(4, 4))
def project_points(points: Array, camera: Array) -> Array:
    seen = jnp.concatenate([points, jnp.ones((len(points), 1))], -1) @ camera.T
    return seen[:, :3] / seen[:, 3:]


@ordinary(f32(2**21, 3, 3), f32(2**21, 3, 3))
def compose_rotations(a: Array, b: Array) -> Array:
    return a @ b


@ordinary(f32(2**21, 3, 3))
def small_determinants(a: Array) -> Array:
    return jnp.asarray(jnp.linalg.det(a))


@ordinary(f32(2**18, 4, 4))
def small_inverses(a: Array) -> Array:
    return jnp.asarray(jnp.linalg.inv(a))


@ordinary(f32(65536, 6, 6), f32(65536, 6, 1))
def small_definite_solves(a: Array, b: Array) -> Array:
    return jsp.linalg.cho_solve(jsp.linalg.cho_factor(definite(a)), b)


@ordinary(f32(2**20, 64), f32(2**20))
def ridge_regression(x: Array, y: Array) -> Array:
    return jnp.asarray(jnp.linalg.solve(x.T @ x + jnp.eye(64), x.T @ y))


@ordinary(f32(2**20, 100), f32(2**20), f32(100))
def logistic_regression_grad(x: Array, y: Array, w: Array) -> Tree:
    return jax.grad(lambda w: jax.nn.softplus(-y * (x @ w)).mean())(w)


@ordinary(f32(8192, 8192), f32(8192))
def power_iteration(a: Array, v: Array) -> Tree:
    return lax.fori_loop(0, 20, lambda _, v: a @ v / jnp.linalg.norm(v), v)


@ordinary(f32(8192, 8192))
def symmetrize(a: Array) -> Array:
    return (a + a.T) / 2 + jnp.diag(jnp.diag(a))


@ordinary(f32(8192, 8192), f32(8192, 8192))
def trace_of_product(a: Array, b: Array) -> Array:
    return jnp.einsum("ij,ji->", a, b)


@ordinary(f32(96, 96), f32(64, 64))
def kronecker_product(a: Array, b: Array) -> Array:
    return jnp.kron(a, b)


@ordinary(f32(64, 64, 64, 64), f32(64, 64))
def four_index_transform(t: Array, c: Array) -> Array:
    return jnp.einsum("abcd,ai,bj,ck,dl->ijkl", t, c, c, c, c)


@ordinary(Input((2**12, 2, 2**12), jnp.complex64), Input((2, 2), jnp.complex64))
def quantum_gate(state: Array, gate: Array) -> Array:
    return jnp.einsum("ij,ajb->aib", gate, state)


@ordinary(f32(2**23), indices(2**23, below=2**20), indices(2**23, below=2**20), f32(2**20))
def sparse_product(values: Array, rows: Array, columns: Array, x: Array) -> Array:
    return jax.ops.segment_sum(values * x[columns], rows, len(x))


@ordinary(f32(2**20, 16), f32(64, 16))
def k_means_step(x: Array, centres: Array) -> Array:
    nearest = jnp.square(x[:, None] - centres).sum(-1).argmin(-1)
    return jax.ops.segment_sum(x, nearest, 64) / jnp.bincount(nearest, length=64)[:, None]


@ordinary(f32(2**20, 8), f32(16, 8), f32(16, 8))
def mixture_responsibilities(x: Array, means: Array, scales: Array) -> Array:
    return jax.nn.softmax(jsp.stats.norm.logpdf(x[:, None], means, jnp.exp(scales)).sum(-1))


@ordinary(f32(4096, 3), f32(16384, 3))
def nearest_neighbours(queries: Array, points: Array) -> Tree:
    return lax.top_k(-jnp.square(queries[:, None] - points).sum(-1), 16)


@ordinary(f32(16384, 3), f32(16384, 3))
def chamfer_distance(a: Array, b: Array) -> Array:
    distances = jnp.square(a[:, None] - b).sum(-1)
    return distances.min(0).mean() + distances.min(1).mean()


@ordinary(f32(8192, 8))
def radial_kernel_matrix(x: Array) -> Array:
    return jnp.exp(-jnp.square(x[:, None] - x).sum(-1))


@ordinary(f32(4096, 4096))
def sinkhorn(cost: Array) -> Tree:
    def step(_: Array, g: Array) -> Array:
        f = -jax.nn.logsumexp(g - cost, 1)
        return -jax.nn.logsumexp(f[:, None] - cost, 0)

    return lax.fori_loop(0, 20, step, jnp.zeros(4096))


@ordinary(f32(1000, 256, 32), f32(32, 32))
def hidden_markov_forward(emissions: Array, moves: Array) -> Tree:
    def step(belief: Array, emitted: Array) -> Tree:
        return jax.nn.logsumexp(belief[..., None] + moves, -2) + emitted, None

    return lax.scan(step, jnp.zeros((256, 32)), emissions)[0]


@ordinary(f32(1024, 1024))
def all_shortest_paths(lengths: Array) -> Tree:
    return lax.fori_loop(0, 1024, lambda k, d: jnp.minimum(d, d[:, k, None] + d[k]), lengths)


@ordinary(f32(4096, 1001))
def row_medians(x: Array) -> Array:
    return jnp.median(x, -1)


@ordinary(f32(4000, 2048))
def column_quantiles(x: Array) -> Array:
    return jnp.quantile(x, jnp.array([0.05, 0.5, 0.95]), 0)


@ordinary(f32(2**22))
def ranks(x: Array) -> Array:
    return jnp.argsort(jnp.argsort(x))


@ordinary(indices(2**22, below=10**5))
def distinct_values(x: Array) -> Tree:
    return jnp.unique(x, size=10**5)


@ordinary(f32(2**24))
def compact_positive(x: Array) -> Array:
    return x[jnp.nonzero(x > 0, size=len(x))[0]]


@ordinary(f32(2**23), f32(1024), f32(1024))
def interpolate_table(x: Array, knots: Array, values: Array) -> Array:
    return jnp.interp(x, knots, values)


@ordinary(f32(2**23), f32(2**23))
def histogram_2d(x: Array, y: Array) -> Array:
    return jnp.histogram2d(x, y, 64, [[-3, 3], [-3, 3]])[0]


@ordinary(f32(2**20), f32(2**20, 4))
def systematic_resampling(log_weights: Array, particles: Array) -> Array:
    places = (jnp.arange(2**20) + 0.5) / 2**20
    return particles[jnp.searchsorted(jnp.cumsum(jax.nn.softmax(log_weights)), places)]


@ordinary(f32(10**4), RANDOM_KEY)
def bootstrap_means(x: Array, key: Array) -> Array:
    return x[jax.random.randint(key, (2000, len(x)), 0, len(x))].mean(-1)


@ordinary(f32(2**20, 32), RANDOM_KEY)
def shuffle_rows(x: Array, key: Array) -> Array:
    return jax.random.permutation(key, x)


@ordinary(RANDOM_KEY)
def asian_option(key: Array) -> Array:
    paths = jnp.exp(jnp.cumsum(0.01 * jax.random.normal(key, (2**17, 252)), -1))
    return jax.nn.relu(paths.mean(-1) - 1).mean()


@ordinary(f32(4096, 8192))
def largest_drawdown(returns: Array) -> Array:
    wealth = jnp.cumsum(returns, -1)
    return (lax.cummax(wealth, 1) - wealth).max(-1)


@ordinary(f32(4096, 8192))
def moving_average(x: Array) -> Array:
    return jnp.asarray(lax.reduce_window(x, 0.0, lax.add, (1, 50), (1, 1), "VALID") / 50)


@ordinary(f32(64, 160000))
def spectrogram(x: Array) -> Array:
    frames = x[:, 160 * jnp.arange(997)[:, None] + jnp.arange(512)]
    return jnp.log1p(jnp.square(jnp.abs(jnp.fft.rfft(frames * jnp.hanning(512)))))


@ordinary(f32(2048, 2048), f32(2048, 1025))
def spectral_filter(u: Array, response: Array) -> Array:
    return jnp.fft.irfft2(jnp.fft.rfft2(u) * response)


@ordinary(f32(4096, 4096), f32(5, 5))
def blur_image(image: Array, window: Array) -> Array:
    return jsp.signal.convolve2d(image, window, "same")


@ordinary(f32(2048, 2048))
def median_filter(image: Array) -> Array:
    shifted = [jnp.roll(image, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    return jnp.sort(jnp.stack(shifted, -1))[..., 4]


@ordinary(f32(4096, 4096), f32())
def rotate_image(image: Array, angle: Array) -> Array:
    y, x = jnp.mgrid[:4096, :4096]
    c, s = jnp.cos(angle), jnp.sin(angle)
    return jnp.asarray(jsp.ndimage.map_coordinates(image, [c * y - s * x, s * y + c * x], order=1))


@ordinary(Input((8192, 8192), jnp.int8, high=2))
def game_of_life(cells: Array) -> Array:
    around = sum(jnp.roll(cells, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)) - cells
    return jnp.asarray((around == 3) | ((around == 2) & (cells == 1)), jnp.int8)


@ordinary(f32(320, 320, 320), f32(320, 320, 320))
def wave_step(u: Array, before: Array) -> Array:
    return 2 * u - before + 0.1 * laplacian(u)


@ordinary(f32(4098, 4098), donate=(0,))
def relax_interior(u: Array) -> Array:
    return u.at[1:-1, 1:-1].set((u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4)


@ordinary(f32(2048, 2048, 9))
def lattice_boltzmann_step(f: Array) -> Array:
    moves = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    directions = jnp.array(moves, jnp.float32)
    density = f.sum(-1, keepdims=True)
    f += 0.6 * (density / 9 * (1 + 3 * (f @ directions / density) @ directions.T) - f)
    return jnp.stack([jnp.roll(f[..., i], move, (0, 1)) for i, move in enumerate(moves)], -1)


@ordinary(f32(4096, 3))
def lennard_jones_forces(positions: Array) -> Tree:
    def potential(x: Array) -> Array:
        sixth = (jnp.square(x[:, None] - x).sum(-1) + jnp.eye(len(x))) ** -3
        return (sixth * sixth - sixth).sum()

    return jax.grad(potential)(positions)


@ordinary(f32(2**23, 2))
def deposit_charges(positions: Array) -> Array:
    cell, part = jnp.divmod(positions * 100 + 512, 1)
    i, j = cell.astype(jnp.int32).T
    grid = jnp.zeros((1024, 1024))
    for di in (0, 1):
        for dj in (0, 1):
            grid = grid.at[i + di, j + dj].add(abs((1 - di - part[:, 0]) * (1 - dj - part[:, 1])))
    return grid


@ordinary(f32(65536, 3))
def lorenz_ensemble(states: Array) -> Tree:
    def step(s: Array, _: None) -> Tree:
        x, y, z = s
        return s + 1e-3 * jnp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]), s

    return jax.vmap(lambda s: lax.scan(step, s, length=200)[1])(states)


@ordinary(indices(2**24, below=10), indices(2**24, below=10))
def confusion_matrix(truth: Array, guess: Array) -> Array:
    return jnp.zeros((10, 10), jnp.int32).at[truth, guess].add(1)
