"""Finds the loops in a device's work, and divides its time into phases. docs/phases.md says what users see.

Algorithm: the step is found from the order of the kernels, so a step that is only slow stays like the others. Where
the search weighs work, it counts kernels half by their number and half by the mean time of their name.

1. Cut the kernels wherever something recurs: a family of ranges (`step 12` and `step 13` are one family), a kernel, a
   pair of kernels, the start of an inner loop, an upload, or a wait for the GPU. Each way to cut is a candidate loop.
2. Find the candidate's iterations: the consecutive pieces that run what the typical piece runs, in any order. An
   iteration may lack a quarter of that work, or add half as much again. It may also run more or less of the same
   work, as when a solver needs more rounds to converge.
3. Measure the candidate's fit: the share of the work that "the typical iteration, so many times" describes. That leaves
   undescribed the typical iteration itself, each iteration's differences from it, and all work outside the loop. So 3
   equal iterations fit 2/3, and 100 fit 0.99. The fit falls if the typical iteration lacks kernels that run eight times
   or more, by half if it lacks them all. It also falls if the iterations differ in size.
4. Multiply the fit by the weights in `evidence.EVIDENCE`: 10 if an iteration runs a model and an optimizer, 3 if it is
   a whole pass, 0.1 if it is a layer, and so on. The candidate with the highest score gives the steps, if it scores at
   least 0.2. An iteration whose two halves run the same kernels in another order is two steps, as when a solver swaps
   its sweeps.
5. Search again in the remaining kernels, up to four times. That finds validation, prefills, a second benchmark, or a
   loop of copies.

An outer loop inherits evidence from the loops inside it: an epoch runs an optimizer too, but only because it holds
steps. Of the inherited weights only the largest counts. An outer loop is ruled out if an inner loop has the same
inherited evidence, and scores more than the outer loop would without that evidence. Up to eight inner iterations still
make one step if they are unlike, as a GAN's two updates are, or if a range named like a step counts them as one.

The levels below the step are kept for the gate. A long trace is searched in its middle, which keeps the cost linear.

The loop tree comes first. `sequence` reads the kernels in order, and `cues` proposes places at which an iteration may
begin, some of them from the ranges in `markers` and the `unmarked` steps between those. `iterations` groups the pieces
of each proposal by their `likeness`, `loop` measures how briefly that describes the sequence, `evidence` weighs it by
the `signs` that whole iterations leave, and `tree` keeps the best.

The phases follow from the tree, in `assemble`. It cuts the device's work into `pieces`, `kinds` says what they are,
and `slots` turns them into time. `opening`, `warmup`, `pauses` and `lost` take their parts of that time, and `order`
picks the phase that leads.
"""
