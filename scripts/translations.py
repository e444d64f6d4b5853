"""Bring the template and catalogues into step with the source: `python scripts/translations.py`.

New messages are added untranslated, and those that are gone are dropped.
"""

from pathlib import Path

from babel.messages import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po, write_po

ROOT = Path(__file__).resolve().parent.parent
LOCALE = ROOT / "training" / "octcadx" / "locale"
_ABOUT = "# Messages of napari-octcadx. Translations are model-made, with no clinical review."


def template() -> Catalog:
    catalogue = Catalog(project="napari-octcadx", header_comment=_ABOUT, fuzzy=False)
    for package in ("napari_octcadx", "training/octcadx"):
        found = extract_from_dir(ROOT / package, keywords={"tr": None, "tr_noop": None})
        for file, _, message, *_ in found:
            catalogue.add(message, locations=[(f"{package}/{Path(file).as_posix()}", None)])
    return catalogue


def _write(catalogue: Catalog, file: Path) -> None:
    with file.open("wb") as stream:
        write_po(stream, catalogue, width=0, ignore_obsolete=True, include_lineno=False)


if __name__ == "__main__":
    messages = template()
    _write(messages, LOCALE / "octcadx.pot")
    for file in LOCALE.glob("*/LC_MESSAGES/octcadx.po"):
        with file.open("rb") as stream:
            catalogue = read_po(stream)
        catalogue.update(messages, no_fuzzy_matching=True)
        _write(catalogue, file)
        print(f"{file}: {sum(not message.string for message in catalogue)} to translate")
