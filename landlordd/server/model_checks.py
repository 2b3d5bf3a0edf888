"""The checks of `doctor` for model providers. Each returns what it found, or raises Unavailable with the cure."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from landlordd.engine.engine import Engine
from landlordd.model.errors import ModelError
from landlordd.server.threads import CREDENTIALS
from landlordd.spec.errors import Unavailable
from landlordd.spec.job import DEFAULT_MODELS
from landlordd.spec.text import some_of

PROBE_TIMEOUT = 10


async def check_credentials(engine: Engine) -> str:
    """This uses no network. A provider's key is needed only by the jobs that name it, unless a default does."""
    registry, settings = engine.services.registry, engine.settings
    models = _default_models(engine)
    try:
        for model in models.values():
            await CREDENTIALS.run(partial(engine.model.check, model))
    except Unavailable as error:
        if settings.defaults.models or not settings.providers or registry.main.key or registry.main.cloud:
            raise
        return f"a job must name a model of {some_of(settings.providers)}, as {error}"
    return f"found for {some_of(models)}"


async def check_models(engine: Engine) -> str:
    """Try each provider and model that is configured with a free call."""
    names = [*dict.fromkeys(_configured_models(engine))]
    outcomes = await asyncio.gather(*(_outcome(engine, name) for name in names))
    is_ok = all(has_passed for has_passed, _ in outcomes)
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for name, (has_passed, text) in zip(names, outcomes, strict=True):
        if has_passed == is_ok:
            groups[text].append(name.removesuffix(":"))
    found = "; ".join(f"{some_of(group)}: {text}" for text, group in groups.items())
    if not is_ok:
        raise Unavailable(found)
    return found


async def _outcome(engine: Engine, name: str) -> tuple[bool, str]:
    endpoint = engine.services.registry.locate(name)[0]
    try:
        await CREDENTIALS.run(partial(engine.model.check, name))
    except Unavailable as error:
        is_reported = endpoint.name in _default_models(engine)
        return is_reported, "not tried (see credentials)" if is_reported else str(error)
    try:
        if await engine.model.probe(name, PROBE_TIMEOUT):
            return True, "answered"
    except ModelError as error:
        return False, endpoint.explain(error)
    return True, f"not tried, as there is no free call (if its jobs fail, {endpoint.url_cure})"


def _default_models(engine: Engine) -> dict[str, str]:
    """Return one model for each provider that a job with no models of its own needs."""
    job = engine.settings.defaults
    models = map(job.model_id, ("default", *job.models))
    return {engine.services.registry.locate(model)[0].name: model for model in models}


def _configured_models(engine: Engine) -> Iterator[str]:
    """A provider with no model in the settings is given as `NAME:`."""
    settings, registry = engine.settings, engine.services.registry
    job = settings.defaults
    names = ["default", "fast", *job.models, *(each.model for each in settings.agent_types.values() if each.model)]
    models = [*map(job.model_id, names), *settings.model_limits]
    models += [name for name in settings.prices if not registry.locate(name)[0].is_main]
    yield from models
    covered = {registry.locate(model)[0] for model in models}
    if registry.main.key and registry.main not in covered:
        yield DEFAULT_MODELS["default"]
    for name, endpoint in registry.providers.items():
        if endpoint not in covered and (endpoint.key or name in settings.providers):
            yield f"{name}:"
