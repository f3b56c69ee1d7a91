"""Training a cost by its capacity, encoders, and attribution."""
