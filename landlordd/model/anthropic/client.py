"""The Model for the Messages API."""

from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from pydantic_core import from_json

from landlordd.model.anthropic.providers import build_sdk, check_setup
from landlordd.model.anthropic.request import body_of
from landlordd.model.anthropic.stream import ReplyAssembler
from landlordd.model.endpoints import Endpoint, main_endpoint
from landlordd.model.errors import ApiNotFound, Denied, Rejected
from landlordd.model.listing import ListedModel, read_entry
from landlordd.model.messages import Reply, Request
from landlordd.model.raw import RawRequest
from landlordd.model.transport import Assembler, PassOn, SdkModel, encoded
from landlordd.spec.settings import Settings
from landlordd.spec.text import scrub

if TYPE_CHECKING:
    from landlordd.model.anthropic.providers import Sdk


class AnthropicModel(SdkModel["Sdk"]):
    """AnthropicModel is the Model that speaks the Messages API, to Anthropic, Bedrock, Vertex or a gateway."""

    def __init__(self, settings: Settings, endpoint: Endpoint | None = None) -> None:
        super().__init__(endpoint or main_endpoint(settings), settings.model_timeout)

    def check(self, model: str) -> None:
        """This blocks only if the SDK must look for credentials."""
        if self.endpoint.key or not self.endpoint.is_main:
            check_setup(self.endpoint)
        else:
            self._build()

    async def describe(self, model: str, timeout: float) -> ListedModel | None:
        if self.endpoint.cloud:
            return None
        entry = await self._free_call(model, timeout, f"/v1/models/{quote(model, safe='')}" if model else "/v1/models")
        return read_entry(entry) if isinstance(entry, dict) else None

    async def probe(self, model: str, timeout: float) -> bool:
        """The clouds and many gateways have no Models API, but they count tokens."""
        try:
            if await self.describe(model, timeout):
                return True
        except ApiNotFound as error:
            if error.names_model:
                raise
        return bool(model) and await self._counts_tokens(model, timeout)

    async def _counts_tokens(self, model: str, timeout: float) -> bool:
        body = {"model": model, "messages": [{"role": "user", "content": "."}]}
        try:
            await self._free_call(model, timeout, "/v1/messages/count_tokens", body)
        except (Denied, Rejected) as error:
            # Bedrock counts for only some of its models, and under a permission of its own.
            is_unknown_model = isinstance(error, ApiNotFound) and error.names_model and self.endpoint.cloud != "bedrock"
            cannot_count = isinstance(error, ApiNotFound | Rejected) or "CountTokens" in str(error)
            if is_unknown_model or not cannot_count:
                raise
            return False
        return True

    async def send(self, request: Request) -> Reply:
        body = body_of(request)
        # The SDK must rewrite the body for a cloud.
        payload = {"body": scrub(body)} if self.endpoint.cloud else {"content": encoded(body)}
        return await self._stream(request.model, "/v1/messages", ReplyAssembler(), **payload)

    async def send_raw(self, request: RawRequest, assembler: Assembler, pass_on: PassOn) -> Reply:
        body, headers = request.body(model=request.model), dict(request.headers)
        payload: dict[str, object] = {"content": body}
        if self.endpoint.cloud:
            # A cloud has a version of its own, which the SDK puts in the body.
            headers.pop("anthropic-version", None)
            payload = {"body": from_json(body)}
        options = {"headers": headers}
        return await self._stream(request.model, "/v1/messages", assembler, pass_on, options=options, **payload)

    def _new_sdk(self) -> "Sdk":
        return build_sdk(self.endpoint, self._read_timeout)

    def _sdk_module(self) -> Any:
        import anthropic

        return anthropic
