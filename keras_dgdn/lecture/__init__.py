"""Three small dense models that lead up to the DGDN, for teaching and as baselines."""

from keras_dgdn.lecture.autoencoder import Autoencoder
from keras_dgdn.lecture.dense_vae import DenseVAE
from keras_dgdn.lecture.style_vae import StyleVAE

__all__ = ["Autoencoder", "DenseVAE", "StyleVAE"]
