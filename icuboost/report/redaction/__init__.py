"""The disclosure policy for run directories, reports and remote stores.

`suppression` decides which groups are withheld, `rescoring` recomputes the totals that would reveal them,
`tables`, `sensor` and `messages` filter the findings, and `run` applies them all to a record.
"""
