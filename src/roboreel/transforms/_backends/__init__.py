"""Three ways to run the operations that image transforms draw: NumPy, compiled code and torch."""
