"""The life of a worker's processes: the zygote, a fork server, and its forks."""
