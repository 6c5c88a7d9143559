"""Methods that search stored patches: jointly optimized regressors, and neighbour averaging."""
