"""The channels that the setting `notify` names. This is the only module that uses Apprise, and all of it blocks."""

import logging
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import structlog

from landlordd.spec import users
from landlordd.spec.base import spell
from landlordd.spec.errors import BadInput
from landlordd.spec.settings import Notify
from landlordd.spec.text import digest
from landlordd.store.journal.outbox import Notification

if TYPE_CHECKING:
    from apprise import Apprise

EVERYONE = "*"
_SEND_TIMEOUT = 30

log = structlog.get_logger()


@dataclass(frozen=True)
class NotificationChannel:
    """A channel is one Apprise URL, with the user whose jobs it hears of."""

    id: str
    place: str
    """The log calls it by this place in the settings, such as notify[0], since a URL holds secrets."""
    owner: int | None
    """None stands for every user."""
    url_digest: str
    apprise: "Apprise" = field(repr=False)

    def send(self, notification: Notification) -> bool:
        """Try once, and say whether it was delivered."""
        # As text, Apprise escapes it for each service that would read Markdown or HTML.
        title, body, kind = notification.title, notification.body, notification.kind
        return bool(self.apprise.notify(body, title, kind, body_format="text", timeout=_SEND_TIMEOUT))


def open_channels(notify: Notify) -> list[NotificationChannel]:
    """A plain list serves the daemon's own user alone. Raises BadInput for a URL that Apprise cannot use."""
    # Their warnings quote URLs and the answers of services.
    for name in ("apprise", "urllib3.connection", "urllib3.connectionpool"):
        logging.getLogger(name).disabled = True
    channels = []
    for user, urls in ({str(os.geteuid()): notify} if isinstance(notify, list) else notify).items():
        if (owner := None if user == EVERYONE else users.uid_of(user)) is None and user != EVERYONE:
            log.warning("notify names a user whom this machine does not know", user=user)
            continue
        place = ("notify",) if isinstance(notify, list) else ("notify", user)
        channels += [_open(url, spell((*place, index)), owner) for index, url in enumerate(urls)]
    return list({channel.id: channel for channel in channels}.values())


def _open(url: str, place: str, owner: int | None) -> NotificationChannel:
    from apprise import Apprise, AppriseAsset

    apprise = Apprise(asset=AppriseAsset(app_id="Landlord", app_desc="Landlord", async_mode=False))
    if not apprise.add(url.strip()):
        raise BadInput(f"the setting {place} is no URL that Apprise can use (try it with: apprise -b test URL)")
    return NotificationChannel(digest(url, owner), place, owner, digest(url), apprise)
