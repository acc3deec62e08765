"""The paper's building blocks, as layers that work in any Keras model."""

from keras_dgdn.layers.bayesian_svm import BayesianSVM, SVMLoss
from keras_dgdn.layers.gaussian_code import GaussianCode
from keras_dgdn.layers.stochastic_pooling import StochasticPooling2D
from keras_dgdn.layers.stochastic_unpooling import StochasticUnpooling2D

__all__ = ["BayesianSVM", "GaussianCode", "SVMLoss", "StochasticPooling2D", "StochasticUnpooling2D"]
