"""Judges the two sides once `align` has scaled them to equal work.

`verdict` judges one measured time, such as a phase's step. It gets the interval from `statistics` and `slow_steps`,
other ways to compare the runs from `rivals`, and the explanation from `causes` and `regions`. `phases` does that for
every phase of a GPU, and accounts for the time that is left.
`budgets` and `context` add the rest of a comparison. `trend` finds lasting changes in a series of runs.
"""
