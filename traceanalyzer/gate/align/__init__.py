"""Finds the work that two sides have in common, and puts their times on one scale.

`runs` checks that the runs are complete and come from the same program, and `phases` pairs their loops. `work` counts
what each side does. From those counts, `steps` works out how much more work a step does, and `totals` does the same for
a whole capture. `sides` chooses whether to compare steps or whole captures, and returns `samples` that can be judged.
"""
