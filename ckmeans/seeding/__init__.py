"""Internal: initializers, which choose the initial centers. `registry` lists them and defines their interface."""
