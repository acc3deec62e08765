"""The encoder, the decoder, and the models made of them."""
