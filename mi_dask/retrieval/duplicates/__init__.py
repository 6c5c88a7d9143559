"""The command `duplicates`: a graph proposes pairs of copies, and their pixels decide."""
