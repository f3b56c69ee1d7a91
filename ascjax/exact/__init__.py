"""Enumeration and sampling, which need no mean-field approximation."""
