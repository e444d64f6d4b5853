"""When two spellings are one name."""

import unicodedata


def normalise_name(text: str) -> str:
    """Without letter case, full-width forms or extra spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
