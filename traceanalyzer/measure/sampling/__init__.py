"""Analyzes a long trace from a sample of its steps, so that the cost follows what differs between them.

Algorithm, for a file that is too long to hold (`search.py`):

1. The reader outlines the file: exact totals, and the start, length and name of every GPU operation.
2. A typical stretch is read in full, and the loop tree is found in it. That shows, for each device, a pair of kernels
   that runs once in every step. The pair cuts the whole outline into *cycles* (`cycles.py`).
3. Each cycle is described by its length, its GPU time, and the number and mix of its operations. Read in full are
   evenly spaced runs of cycles, the first and the last, all that hold other work, and enough of the rest that nearly
   every cycle has a close match among them (`choice.py`).
4. The loop tree is found again in what was read. If its steps are not the cycles, the sample is drawn anew
   (`matching.py`).
5. Each cycle that was left out takes its closest match as its *stand-in*, and gets that one's slots
   (`loops/filling.py`) and ledger, stretched to its own length.

A trace that is already in memory needs only parts 3 and 5, since its own steps are the cycles (`thinning.py`).

So every step has its own time, and sums over operations or gaps weigh each examined step by the time that it stands
for (`Steps.weight`). Whatever is not understood is read in full: at worst, the whole file.
"""
