"""Metric Imitation (Dai, Kroeger, Timofte and Van Gool 2015).

Rows are samples. The *source* holds the expensive features and the *target* the cheap ones.
A solver reduces the data to a `scatter` of shape (2, width, width), the stack of RᵀR and YᵀY.
Y is the target, and R holds the residuals after each row's source neighbours have predicted it.
`solve` turns the scatter into a metric.
"""
