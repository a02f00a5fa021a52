"""Comparisons and pictures, for people."""
