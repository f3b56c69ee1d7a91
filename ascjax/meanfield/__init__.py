"""The mean-field posterior of one instance, and the search for its local optima."""
