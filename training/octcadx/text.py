"""The rule for when two spellings count as the same name."""

import unicodedata


def normalise_name(text: str) -> str:
    """Remove differences of letter case, full-width forms and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
