"""One file for each family of workloads. Each has a list `WORKLOADS`, which the harness finds by itself."""
