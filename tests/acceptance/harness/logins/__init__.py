"""A real OAuth issuer, services that trust it, and a Toolyard between them."""

from .issuer import Provider, consent, query
from .service import Calendar
from .site import KEY, Site, link_of

__all__ = ["KEY", "Calendar", "Provider", "Site", "consent", "link_of", "query"]
