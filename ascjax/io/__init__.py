"""Reading inputs, and saving and loading results."""
