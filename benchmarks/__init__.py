"""nearnet beside its peers: one run, equal threads, answers checked."""
