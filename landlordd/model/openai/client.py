"""The Model for OpenAI's wire formats."""

import re
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from landlordd.model.endpoints import NO_KEY, Endpoint
from landlordd.model.errors import ApiNotFound, ModelError, Rejected, WrongAddress
from landlordd.model.listing import ListedModel, find_in_list
from landlordd.model.messages import MALFORMED_CALL, MalformedCall, Reply, Request, Usage, Wording
from landlordd.model.openai import chat, responses
from landlordd.model.openai.shared import refused_option
from landlordd.model.raw import RawRequest
from landlordd.model.transport import Assembler, PassOn, SdkModel, client_options, encoded, forget_ambient_headers
from landlordd.spec.errors import Unavailable
from landlordd.spec.settings import Settings

if TYPE_CHECKING:
    from openai import AsyncOpenAI

# llama.cpp, Ollama and Groq read the model's calls themselves, and answer with an error if they cannot.
_UNREADABLE_CALL = re.compile(r"(failed to parse|error parsing) tool call|tool_use_failed", re.IGNORECASE)


class OpenAIModel(SdkModel["AsyncOpenAI"]):
    """OpenAIModel is the Model that speaks Chat Completions or Responses, whichever its provider does."""

    def __init__(self, settings: Settings, endpoint: Endpoint, wording: Wording) -> None:
        super().__init__(endpoint, settings.model_timeout)
        self._wording = wording
        self._refused: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
        """These are the optional fields that the server has refused, by model."""

    def check(self, model: str) -> None:
        self.endpoint.check()

    async def describe(self, model: str, timeout: float) -> ListedModel | None:
        try:
            return find_in_list(await self._free_call("", timeout, "/models"), model)
        except ApiNotFound:
            return None

    async def probe(self, model: str, timeout: float) -> bool:
        """Some working servers have no listing, so that is a fault only at an unusual address."""
        has_listing = await self.describe(model, timeout) is not None
        if not has_listing and self.endpoint.lacks_version:
            raise WrongAddress(f"the model API's URL has no list of models: {self.endpoint.url_cure}")
        return has_listing

    async def send(self, request: Request) -> Reply:
        """Servers differ in the optional fields that they take, and say so only by refusing one, which is free."""
        refused = self._refused[request.model]
        while True:
            try:
                return await self._send(request, refused)
            except ModelError as error:
                if _UNREADABLE_CALL.search(str(error)):
                    call = MalformedCall("a tool", "", "the server could not read it")
                    return Reply([], MALFORMED_CALL, error.usage or Usage(), malformed=(call,))
                is_free = isinstance(error, Rejected) and not error.maybe_billed
                if not (is_free and (option := refused_option(str(error), refused))):
                    raise
                refused |= {option}
                self._refused[request.model] |= refused

    async def _send(self, request: Request, refused: frozenset[str]) -> Reply:
        assembler: Assembler
        if self.endpoint.api == "openai-chat":
            path, assembler = "/chat/completions", chat.ChatAssembler(request.max_tokens)
            body = chat.body_of(request, self._wording, refused)
        else:
            path, assembler = "/responses", responses.ResponsesAssembler(request.max_tokens)
            body = responses.body_of(request, self._wording, refused)
        headers = {"content-type": "application/json"}
        return await self._stream(request.model, path, assembler, content=encoded(body), options={"headers": headers})

    async def send_raw(self, request: RawRequest, assembler: Assembler, pass_on: PassOn) -> Reply:
        """Of the optional fields, only those that Landlord adds are left out for a server that refuses them.

        A tenant can have an error quote any words, so a refusal is believed only if the call then works.
        """
        path = "/chat/completions" if request.api == "chat" else "/responses"
        options = {"headers": {"content-type": "application/json", **request.headers}}
        refused = self._refused[request.model]
        while True:
            own = chat.own_fields(request.model, request.max_tokens, refused) if request.api == "chat" else {}
            body = request.body(**own | {"model": request.model})
            try:
                reply = await self._stream(request.model, path, assembler, pass_on, content=body, options=options)
            except Rejected as error:
                option = refused_option(str(error), refused)
                if error.maybe_billed or not own or option not in ("name_of_limit", "stream_options"):
                    raise
                refused |= {option}
            else:
                self._refused[request.model] |= refused
                return reply

    def _new_sdk(self) -> "AsyncOpenAI":
        endpoint = self.endpoint
        endpoint.check()
        import openai

        try:
            options = client_options(openai.DefaultAsyncHttpxClient, self._read_timeout)
            sdk = openai.AsyncOpenAI(api_key=endpoint.key or NO_KEY, base_url=endpoint.base_url, **options)
        except Exception as error:  # Proxies and certificates each fail in their own way.
            raise Unavailable(f"cannot set up the provider {endpoint.name}: {error}") from None
        if endpoint.name != "openai":
            forget_ambient_headers(sdk)
            sdk.organization = sdk.project = sdk.admin_api_key = None
        return sdk

    def _sdk_module(self) -> Any:
        import openai

        return openai
