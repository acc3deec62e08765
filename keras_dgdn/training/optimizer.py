"""The recipes' optimizer."""

import math
from typing import Any

import keras
from keras import ops

from keras_dgdn.layers.replicas import Tensor

# Marks an optimizer as the recipe's own, whose learning rate `fit` may schedule.
OPTIMIZER_NAME = "dgdn_recipe"
# The name of the encoder's kernels.
FILTERS = "filters"


def orthogonalize(matrix: Tensor) -> Tensor:
    """Bring the larger singular values near 1, by three of Muon's Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = ops.transpose(matrix) if tall else matrix
    x = x * ops.rsqrt(ops.sum(ops.square(x)) + 1e-20)
    for _ in range(3):
        gram = ops.matmul(x, ops.transpose(x))
        x = 3.4445 * x + ops.matmul(2.0315 * ops.matmul(gram, gram) - 4.775 * gram, x)
    return ops.transpose(x) if tall else x


@keras.saving.register_keras_serializable(package="keras_dgdn")
class RecipeAdam(keras.optimizers.Adam):
    """Adam whose weight decay spares biases, scales and the precision.

    With `muon`, the encoder's filters instead follow their orthogonalized momentum (Jordan et al.,
    2024), in steps of about `muon` times the learning rate for each weight.
    """

    def __init__(self, *args: Any, muon: float = 0.0, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.muon = muon

    def _use_weight_decay(self, variable: Any) -> bool:
        return len(variable.shape) > 1

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        if not self.muon or self._trainable_variables[index].name != FILTERS:
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self.beta_1 * self._momentums[index] + gradient
        self.assign(self._momentums[index], momentum)
        matrix = ops.reshape(gradient + self.beta_1 * momentum, (-1, variable.shape[-1]))
        size = learning_rate * self.muon * math.sqrt(max(matrix.shape))
        self.assign_sub(variable, size * ops.reshape(orthogonalize(matrix), variable.shape))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"muon": self.muon}


def make_optimizer(recipe: Any) -> keras.optimizers.Optimizer:
    """The gradient's norm is clipped at 5, as in section 5."""
    return RecipeAdam(
        recipe.learning_rate,
        muon=recipe.muon,
        weight_decay=recipe.weight_decay or None,
        global_clipnorm=5.0,
        name=OPTIMIZER_NAME,
    )
