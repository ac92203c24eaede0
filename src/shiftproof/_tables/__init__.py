"""Files to frames.

Reading is a one-way pipeline, which `tables` drives. No stage imports a later one:
`locate` → `unpack` → `find` → `parse` → `column_types`.
"""
