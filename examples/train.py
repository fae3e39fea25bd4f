"""Trains a small classifier. It is plain JAX: JAX_PLATFORMS=hlod makes it run on hlod."""

import jax
import jax.numpy as jnp


def step(weights: jax.Array, points: jax.Array, labels: jax.Array) -> jax.Array:
    def cross_entropy(weights: jax.Array) -> jax.Array:
        return -jnp.mean(jax.nn.one_hot(labels, 4) * jax.nn.log_softmax(points @ weights))

    return weights - jax.grad(cross_entropy)(weights)


compiled_step = jax.jit(step)
points = jax.random.normal(jax.random.key(0), (128, 4))
labels = points.argmax(axis=1)
weights = jnp.zeros((4, 4))
for _ in range(100):
    weights = compiled_step(weights, points, labels)
accuracy = jnp.mean((points @ weights).argmax(axis=1) == labels)
print(f"{accuracy:.0%} right, on {accuracy.device!r}")
