"""Internal: solvers, which improve initial centers, and the restarts and the refinement around them.

To add a solver, implement `interface.Solver` in a new module of this package, and list it in `registry.SOLVERS`.
"""
