"""Worst cases and robust decisions under MMD balls and combinations of shifts."""

from .bound import BoundShift, bind

__all__ = ["BoundShift", "bind"]
