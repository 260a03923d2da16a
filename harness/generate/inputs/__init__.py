"""Draws the calls of a finished program: layouts, numbers, and how calls differ."""
