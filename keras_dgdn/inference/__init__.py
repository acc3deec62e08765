"""Inference without the encoder: Gibbs sampling and MCEM for a trained decoder (section 5.1)."""
