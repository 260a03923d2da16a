"""Layouts, programs and cases as typed data: checked, edited, and printed as Python."""
