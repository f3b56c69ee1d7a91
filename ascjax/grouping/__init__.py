"""From the winning clusters to separated groups and a predictor."""
