"""What a trained decoder is used for: samples, novelty, filling in pixels, and likelihoods."""
