"""The model gateway, through which a program in a container calls the job's models. docs/gateway.md is its manual."""

from landlordd.engine.gateway.exchange import Exchange, ToolOutput
from landlordd.engine.gateway.http import HttpRequest, HttpResponse
from landlordd.engine.gateway.metering import Quota
from landlordd.engine.gateway.rules import Refusal
from landlordd.engine.gateway.server import PLACEHOLDER_KEY, Gateway

__all__ = ["PLACEHOLDER_KEY", "Exchange", "Gateway", "HttpRequest", "HttpResponse", "Quota", "Refusal", "ToolOutput"]
