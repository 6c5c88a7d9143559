"""Writing OME-Zarr, from another OME-Zarr or from the pages of an image file."""
