"""Colours, forms and small widgets that every tab uses. They know nothing of the study."""
