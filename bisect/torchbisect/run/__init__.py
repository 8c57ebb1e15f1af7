"""Running a workload in a candidate, on this machine or on a cluster, and recording the run."""
