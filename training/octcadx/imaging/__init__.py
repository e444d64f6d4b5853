"""Texture, the tissue strip, readability and the patch grid."""
