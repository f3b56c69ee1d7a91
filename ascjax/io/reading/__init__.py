"""The parts of `read`: one module per format, and the rules that convert cells to objects and features."""
