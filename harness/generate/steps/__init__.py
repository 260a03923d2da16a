"""The kinds of step that a program is drawn from."""
