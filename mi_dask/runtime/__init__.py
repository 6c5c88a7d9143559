"""What every job needs around its stages: a cluster, a run folder and progress."""
