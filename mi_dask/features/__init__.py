"""Image features: a picture in, a row of numbers out."""
