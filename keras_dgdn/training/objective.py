"""The objective: a weighted sum of named terms. With the paper's weights it is equation 11."""

import math
from typing import Any

import keras
from keras import ops

from keras_dgdn.layers import noise, replicas
from keras_dgdn.layers.gaussian_code import code_kl
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.training.masking import Masking
from keras_dgdn.training.nvil import NVIL
from keras_dgdn.training.recipes import Recipe
from keras_dgdn.training.terms import Ledger, Term, contrast_cost

# The share of a run over which the weights of the terms on predicted labels rise from zero.
_RAMP = 0.2


class Objective(Ledger):
    """Computes a model's loss.

    It holds what only training needs. `head` is the model's label or caption head, or None.
    Without `bound`, the encoder and decoder are frozen, and the head's terms are the only ones.
    """

    def __init__(
        self,
        recipe: Recipe,
        image_shape: tuple[int, ...],
        head: Any,
        switched: bool,
        seed: int,
        bound: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.recipe = recipe
        self.nvil = self.consistency = self.masking = self.latent_label = None
        bound = bound and (recipe.bound_weight > 0 or not head)
        if bound and recipe.mask:
            self.masking = Masking(recipe.mask, noise.derive(seed, 1), name="masking")
        names = (["reconstruction", "code_kl"] + ["switch_kl"] * switched) * bound
        if bound and switched and "nvil" in recipe.estimator:
            scaled = recipe.estimator == "nvil_scaled"
            self.nvil = NVIL(image_shape, noise.derive(seed, 0), scaled, name="nvil")
            names.append("nvil_baseline")
        if hasattr(head, "context"):
            per_pixel = 1 if recipe.label_weight is None else recipe.label_weight
            self.label_weight = per_pixel * math.prod(image_shape)
            names += ["caption"] + ["bag_of_words"] * bool(recipe.bag_weight)
        elif head:
            per_pixel = 1 / head.classes if recipe.label_weight is None else recipe.label_weight
            self.label_weight = per_pixel * math.prod(image_shape)
            names += ["label"] + ["label_softmax"] * bool(recipe.softmax_weight and head.is_svm)
            if recipe.consistency_weight:
                self.consistency = head.consistency(
                    head.classes, recipe.threshold, name="consistency"
                )
                names.append("consistency")
            if bound and recipe.latent_label_weight:
                self.latent_label = head.consistency(
                    head.classes, recipe.threshold, name="latent_label"
                )
                names.append("latent_label")
            names.append("accuracy")
        elif recipe.contrast_weight:
            self.label_weight = math.prod(image_shape)
            names.append("contrast")
        self.open(names)

    @property
    def has_targets(self) -> bool:
        """Whether a term needs the model's output for the clean images."""
        return bool(self.consistency or self.latent_label or "contrast" in self.means)

    def bound_terms(
        self, decoder: Any, pixels: Tensor, posterior: Any, count: Any
    ) -> dict[str, Term]:
        """Minus equation 10, for the first `count` images of the draw `posterior`."""
        weight, decoded = (
            self.recipe.bound_weight,
            decoder.trace(posterior.code[:count], posterior.switches()),
        )
        normal = posterior.mean[:count], posterior.log_deviation[:count]
        terms = {
            "reconstruction": Term(decoder.cost(pixels, decoded.output), weight),
            "code_kl": Term(code_kl(*normal), weight),
        }
        if "switch_kl" in self.means:
            if self.nvil:
                pooled = [drawn and self.nvil.damp(drawn) for drawn in posterior.pooled]
                posterior = posterior._replace(pooled=pooled)
            terms["switch_kl"] = Term(decoder.switch_kl(posterior, decoded), weight)
        return terms

    def _count_right(self, head: Any, probabilities: Tensor, labels: Tensor) -> None:
        found = head.right(probabilities, labels)
        self.means["accuracy"].update_state(*(ops.cast(each, "float32") for each in found))

    def _label_terms(
        self, head: Any, code: Tensor, labels: Tensor, predicted: Tensor, count: Any, training: bool
    ) -> dict[str, Term]:
        """The ξ term of equation 11, and what the default recipe sets beside it.

        The first `count` images are the bound's. With the class y latent, the bound gains minus
        KL(q(y | X) ‖ p(y | s)). Its q is the sharpened prediction for the whole image or, where
        that is unsure, p itself. The code s is that of the masked image.
        """
        recipe, labeled = self.recipe, head.labeled(labels)
        decisions = head(code)
        logits = head.logits(decisions)
        softmax = Term(head.cross_entropy(labels, logits), self.label_weight, labeled)
        if head.is_svm:
            terms = {"label": Term(head.svm_cost(labels, decisions), self.label_weight, labeled)}
            if recipe.softmax_weight:
                terms["label_softmax"] = softmax._replace(
                    weight=recipe.softmax_weight * self.label_weight
                )
        else:
            terms = {
                "label": softmax._replace(weight=(1 + recipe.softmax_weight) * self.label_weight)
            }
        rising = ops.minimum(1.0, self.progress / _RAMP) * self.label_weight
        if training and not self.has_targets:  # This saves the pass over the clean images.
            self._count_right(head, head.activate(logits), labels)
        if self.consistency:
            cost = self.consistency(predicted, logits, labels, training=training)
            terms["consistency"] = Term(cost, recipe.consistency_weight * rising)
        if self.latent_label:
            own = predicted[:count], logits[:count], labels[:count]
            cost = self.latent_label(*own, training=training)
            terms["latent_label"] = Term(cost, recipe.latent_label_weight * rising)
        return terms

    def _caption_terms(
        self, head: Any, posterior: Any, rows: Tensor, training: bool
    ) -> dict[str, Term]:
        """The ξ term of equation 11. As ξ divides by the words, the cost is a word's on average."""
        words = ops.sum(ops.cast(rows >= 0, "float32"), axis=1)

        def term(costs: Tensor, weight: float) -> Term:
            cost = ops.sum(costs, axis=1) / ops.maximum(words, 1)
            return Term(cost, weight * self.label_weight, ops.minimum(words, 1))

        context = head.context(posterior.code, posterior.top, training)
        terms = {"caption": term(head.costs(rows, context, training), 1)}
        if weight := self.recipe.bag_weight:
            terms["bag_of_words"] = term(head.bag_costs(rows, posterior.code, training), weight)
        return terms

    def loss(
        self,
        model: keras.Model,
        clean: Tensor,
        distorted: Tensor,
        labels: Tensor | None,
        predicted: Tensor,
        training: bool,
        weights: Tensor = None,
    ) -> Tensor:
        """This replica's loss for each image, on average.

        Args:
            model: Has the `encoder`, the `decoder` and the `head`.
            clean: The batch, with pixels from 0 to 1.
            distorted: The batch after augmentation.
            labels: Class numbers or rows of words, with -1 for none; None without a head.
            predicted: The model's output for `clean`.
            training: Whether to update running statistics.
            weights: How much each image's label counts, or None if all count the same.
        """
        if "accuracy" in self.means and (self.has_targets or not training):
            self._count_right(model.head, predicted, labels)
        modelled, batch, count = distorted, distorted, None
        bound, contrast = "reconstruction" in self.means, "contrast" in self.means
        candidates = predicted
        hide = self.masking if self.masking and training else lambda images: images
        if bound and (contrast or labels is not None) and (every := self.recipe.bound_every) > 1:
            # The decoder models images as they really are, so a few clean ones join the batch.
            # They count in the label terms too. Otherwise the encoder learns to tell them from
            # distorted ones, gives their code over to the bound, and misclassifies clean images.
            modelled = clean[::every]
            batch, count = ops.concatenate([hide(modelled), distorted]), ops.shape(modelled)[0]
            predicted = ops.concatenate([predicted[::every], predicted])
            labels, weights = (
                None if each is None else ops.concatenate([each[::every], each])
                for each in (labels, weights)
            )
        else:
            batch = hide(batch)
        posterior = model.encoder.draw(batch, count if bound else 0, training)
        terms = self.bound_terms(model.decoder, modelled, posterior, count) if bound else {}
        if "caption" in self.means:
            terms |= self._caption_terms(model.head, posterior, labels, training)
        elif labels is not None:
            terms |= self._label_terms(
                model.head, posterior.code, labels, predicted, count, training
            )
            for name in {"label", "label_softmax"} & terms.keys() if weights is not None else ():
                each = ops.cast(ops.reshape(weights, (-1,)), "float32")
                terms[name] = terms[name]._replace(cost=terms[name].cost * each)
        elif contrast:
            recipe = self.recipe
            cost = contrast_cost(posterior.code, predicted, candidates, recipe.contrast_temperature)
            terms["contrast"] = Term(cost, recipe.contrast_weight * self.label_weight)
        costs = [term.weight * term.shares() for term in terms.values()]
        loss = sum(ops.mean(cost) for cost in costs)
        if self.nvil:
            log_q = sum(self.nvil.damp(each).log_probability for each in posterior.pooled if each)
            score, error = self.nvil(modelled, sum(costs), log_q, training=training)
            terms["nvil_baseline"] = Term(error)
            # Both add a gradient and no value, so the loss that is shown stays the objective.
            loss = loss + ops.mean(score + (error - ops.stop_gradient(error)))
        self.record(terms)
        return loss / replicas.count()
