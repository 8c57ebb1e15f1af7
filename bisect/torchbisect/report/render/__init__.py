"""Rendering a `Result`, which is all that these modules know of a bisection.

`outline` decides what a report says, as a list of `blocks`. `plain`, `markdown` and `page` know
only how to write each kind of block.
"""
