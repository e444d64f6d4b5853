"""Widgets draw the session's state and send it intentions; they hold none of their own."""
