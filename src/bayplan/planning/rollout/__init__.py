"""`rollout`: does a rolling update finish, and how is it spread afterwards?"""

from bayplan.planning.rollout.question import RolloutResult, rollout

__all__ = ["RolloutResult", "rollout"]
