"""Audits in words, tables and charts. These modules name the results only as types."""
