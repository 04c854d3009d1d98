"""kube-scheduler's plugins: a module for each, holding its filter, score and queueing hints together."""
