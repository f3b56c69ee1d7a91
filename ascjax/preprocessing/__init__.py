"""Getting instances that describe the same objects."""
