"""The commands `insitu` and `insitu-opt`, and the plumbing that they share."""
