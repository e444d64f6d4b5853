"""Encoders, the decoder, and the networks made of them."""
