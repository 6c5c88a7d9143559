"""Each command's options, typed and checked. Importing them loads no numerical library."""
