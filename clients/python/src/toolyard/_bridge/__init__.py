"""What the adapters share. A framework runs calls one by one, and Toolyard wants batches on a thread."""

from .._recent import Recent
from .bridge import Bridge, Client, resolve
from .calls import Answer, Call, Paused, Turn, digest

__all__ = ["Answer", "Bridge", "Call", "Client", "Paused", "Recent", "Turn", "digest", "resolve"]
