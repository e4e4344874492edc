"""What the sandbox tests share: a caller, real databases and a loopback service."""

from .caller import Caller
from .databases import MariaDb, Shop, new_role, open_shop
from .upstream import Reply, Upstream

__all__ = ["Caller", "MariaDb", "Reply", "Shop", "Upstream", "new_role", "open_shop"]
