include "../kernel.pxi"
