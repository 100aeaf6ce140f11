"""The parts of the core that use no vector instruction, and so are compiled once. Internal."""
