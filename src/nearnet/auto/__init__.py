"""The four workflows: `training`, `answers`, `assessment` and `sweeping`.

Each is written once. What differs between a table in memory and a folder is behind `sources` and
`queries`, and what differs between models is behind `adapter`.
"""
