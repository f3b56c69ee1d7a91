"""Numerical methods that know nothing about clustering."""
