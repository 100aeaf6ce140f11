"""One build of kernel.pxi for each entry of instruction_sets.py. Internal."""
