"""Metric Imitation (Dai, Kroeger, Timofte and Van Gool 2015).

Rows are samples. The *source* holds the expensive features and the *target* the cheap ones.
A solver reduces the data to a `scatter`, the stack of RᵀR and YᵀY, where Y is the target and
R is what remains of each row after its source neighbours have predicted it. `solve` turns the
scatter into a metric.
"""
