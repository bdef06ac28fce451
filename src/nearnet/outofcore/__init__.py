"""Tables larger than memory: the external shuffle, shards and local SGD."""
