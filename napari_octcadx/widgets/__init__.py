"""The panel, and the widgets that put the tabs together. Widgets only draw and forward."""
