"""Kernels, their low-rank factors, and the distance they put between samples."""
