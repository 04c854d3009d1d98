"""Prefer the cheapest node that fits, by a label such as `example.com/hourly-price: "0.192"`."""

import numpy as np

from bayplan.framework import Args, Depends, Plugin

NO_PRICE = 10**15


class CheapestNodeArgs(Args):
    price_label: str = "example.com/hourly-price"


class CheapestNode(Plugin):
    name = "CheapestNode"
    args: CheapestNodeArgs
    depends_on = Depends.NODE

    def cache_key(self, shape):
        return None  # the same for every pod

    def score_node(self, pod, node):
        """The price in millionths. Even a free node costs one, so that it can be divided by."""
        try:
            return round(np.clip(float(node.labels[self.args.price_label]) * 1e6, 1, NO_PRICE))
        except (KeyError, ValueError):
            return NO_PRICE

    def normalize(self, prices):
        """The cheapest scores 100, and one that costs twice as much 50."""
        return (prices.min() * 100.0 / prices).astype(int)
