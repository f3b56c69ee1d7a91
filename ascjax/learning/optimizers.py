"""Step sizes that suit log-weights and network layers alike."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array


def relative_adam(rate: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    """Adam, with each matrix's step measured against the size of its entries."""

    def scaled(update: Array, parameter: Array) -> Array:
        size = jnp.sqrt(jnp.mean(parameter**2))
        return update * jnp.where(size > 0, size, 0.1) if parameter.ndim > 1 else update

    # A feature far quieter than the rest has a gradient far below Adam's usual epsilon.
    adam = optax.adam(rate, b2=0.99, eps=1e-16)
    return optax.chain(adam, optax.stateless(lambda updates, parameters: jax.tree.map(scaled, updates, parameters)))


DEFAULT = relative_adam(0.02)
