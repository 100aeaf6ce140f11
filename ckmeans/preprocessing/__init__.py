"""Internal: selects the space of a fit, by scaling, feature selection and VDM profiles. `stages` is the entry point."""
