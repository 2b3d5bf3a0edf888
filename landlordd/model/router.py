"""The Model that passes each call on to the provider that the model's name chooses."""

import re
import time
from collections.abc import Awaitable
from dataclasses import replace

from landlordd.model.anthropic.client import AnthropicModel
from landlordd.model.endpoints import Endpoint
from landlordd.model.errors import Denied, ModelError, Unreachable
from landlordd.model.listing import ListedModel
from landlordd.model.messages import Block, Reply, Request, Wording
from landlordd.model.openai.client import OpenAIModel
from landlordd.model.raw import RawRequest
from landlordd.model.registry import ModelRegistry
from landlordd.model.tool_schemas import LegalNames
from landlordd.model.transport import Assembler, PassOn
from landlordd.spec.settings import Settings

FIRST_CONTACT_TIMEOUT = 5.0
"""A provider that has never answered is tried for this many seconds, in case it is just starting."""

# No error code says this, and the status is 400, 404 or 500 by the server.
_TAKES_NO_IMAGES = re.compile(
    r"(image|vision|multi-?modal).{0,60}(not supported|only supported|unsupported)|not a (multi-?modal|vision)"
    r"|(not support|that support|unsupported content|unknown variant).{0,40}(image|vision|multi-?modal)"
    r"|should be 'input text'",
    re.IGNORECASE,
)


class Router:
    """The router is the Model of a daemon. It does what is the same for every wire format, and leaves the rest."""

    def __init__(self, settings: Settings, registry: ModelRegistry, wording: Wording) -> None:
        self._registry = registry
        self._no_image: Block = {"type": "text", "text": wording.IMAGE_LEFT_OUT}
        self._refuse_images: set[str] = set()
        self._unreachable_since: dict[Endpoint, float] = {}
        self._clients: dict[Endpoint, AnthropicModel | OpenAIModel] = {
            each: AnthropicModel(settings, each) if each.api == "anthropic" else OpenAIModel(settings, each, wording)
            for each in (registry.main, *registry.providers.values())
        }

    def check(self, model: str) -> None:
        endpoint, model_id = self._registry.locate(model)
        self._clients[endpoint].check(model_id)

    async def describe(self, model: str, timeout: float) -> ListedModel | None:
        endpoint, model_id = self._registry.locate(model)
        return await self._clients[endpoint].describe(model_id, timeout)

    async def probe(self, model: str, timeout: float) -> bool:
        endpoint, model_id = self._registry.locate(model)
        return await self._clients[endpoint].probe(model_id, timeout)

    async def send(self, request: Request) -> Reply:
        name = request.model
        if self._registry.capabilities(name).takes_images and name not in self._refuse_images:
            try:
                return await self._send(request)
            except ModelError as error:
                is_refusal = not error.maybe_billed and _TAKES_NO_IMAGES.search(str(error))
                if not is_refusal or self._without_images(request.messages) == request.messages:
                    raise
            self._refuse_images.add(name)
        return await self._send(replace(request, messages=self._without_images(request.messages)))

    async def send_raw(self, request: RawRequest, assembler: Assembler, pass_on: PassOn) -> Reply:
        endpoint, model_id = self._registry.locate(request.model)
        call = self._clients[endpoint].send_raw(replace(request, model=model_id), assembler, pass_on)
        return await self._learning_from(call, endpoint, model_id)

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    async def _send(self, request: Request) -> Reply:
        registry, names = self._registry, LegalNames(request.tools)
        endpoint, model_id = registry.locate(request.model)
        request = replace(request, model=model_id, capabilities=registry.capabilities(request.model))
        call = self._clients[endpoint].send(names.for_model(request))
        return names.from_model(await self._learning_from(call, endpoint, model_id))

    async def _learning_from(self, call: Awaitable[Reply], endpoint: Endpoint, model_id: str) -> Reply:
        registry = self._registry
        try:
            reply = await call
        except Unreachable as error:
            raise self._first_contact(endpoint, error) from None
        except ModelError as error:
            if not isinstance(error, Denied):
                registry.record_answer(endpoint)
            raise
        registry.record_answer(endpoint)
        registry.record_region(endpoint, model_id, reply.region)
        return reply

    def _without_images(self, holders: list[Block]) -> list[Block]:
        """`holders` are messages or blocks. A tool result holds blocks just as a message does."""
        return [
            self._no_image
            if each.get("type") == "image"
            else each | {"content": self._without_images(each["content"])}
            if isinstance(each.get("content"), list)
            else each
            for each in holders
        ]

    def _first_contact(self, endpoint: Endpoint, error: Unreachable) -> ModelError:
        """An address that has never answered is more likely wrong than down, so no job waits long for it."""
        now = time.monotonic()
        if self._registry.has_answered(endpoint):
            return error
        if now - self._unreachable_since.setdefault(endpoint, now) < FIRST_CONTACT_TIMEOUT:
            return error
        return Denied(f"{error}, and it has never answered: start its server, or {endpoint.url_cure}")
