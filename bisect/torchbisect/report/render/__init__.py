"""Rendering a `Result`, which is all that these modules know of a bisection.

`outline` turns it into a list of `blocks`. `plain`, `markdown` and `page` each lay that list out.
"""
