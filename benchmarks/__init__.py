"""`make bench`. Every figure is a ratio of two measurements taken in the same run, so it says little of the machine.

CPU time and memory are read as Linux reports them. Run nothing else meanwhile.
"""
