"""Findings, runs, and the files that keep them: records, case files and known findings."""
