"""The choice of language."""

from collections.abc import Callable
from functools import cache, partial

from qtpy.QtCore import QLocale
from qtpy.QtGui import QFontDatabase
from qtpy.QtWidgets import QMenu, QPushButton

from octcadx import language
from octcadx.language import tr


def apply_preferred_language() -> None:
    _add_font()
    language.set_language(
        language.preferred_language(next(iter(QLocale.system().uiLanguages()), None))
    )


@cache
def _add_font() -> None:
    QFontDatabase.addApplicationFont(str(language.FONT_FILE))


class LanguageMenu(QPushButton):
    """The button that chooses the language."""

    def __init__(self, choose: Callable[[language.Language | None], None]) -> None:
        super().__init__("文/A")  # recognisable to someone who cannot read the rest
        self.setToolTip(tr("Language"))
        self.setStyleSheet("QPushButton { font-size: 8pt; padding: 0 10px 0 2px }")
        menu, chosen = QMenu(self), language.saved_language()
        choices: dict[language.Language | None, str] = {None: tr("Same as the system")}
        for code, name in (choices | language.NAMES).items():
            action = menu.addAction(name, partial(choose, code))
            action.setCheckable(True)
            action.setChecked(code == chosen)
        self.setMenu(menu)
