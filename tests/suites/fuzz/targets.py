"""python -m tests.suites.fuzz.targets NAME [libFuzzer's arguments]"""

import asyncio
import json
import random
import sys

import atheris

_OF_THE_GATEWAY = sys.argv[1].startswith("gateway")
if _OF_THE_GATEWAY:
    import landlordd.engine.budget.model_call  # noqa: F401  Instrumenting the engine would only slow the run.

with atheris.instrument_imports(include=["landlordd", "h11", "ipaddress"]):
    from tests.support.properties import check_frames, check_head

    if _OF_THE_GATEWAY:
        from tests.support.gateway_requests import check_connection, graft
        from tests.support.gateways import PATHS, on_the_wire

LOOP = asyncio.new_event_loop()


def frames(data):
    check_frames(data[3:], data[:3])


def heads(data):
    check_head(data[1:], sum(data[:1]))


def gateway_connections(data):
    LOOP.run_until_complete(check_connection(data[1:], sum(data[:1])))


def gateway_bodies(data):
    api = list(PATHS)[sum(data[:1]) % len(PATHS)]
    LOOP.run_until_complete(check_connection(on_the_wire(api, data[1:])))


def mutate_json(data, max_size, seed):
    """Most changes to bytes only break the JSON, so three in four are made to its values."""
    if seed % 4:
        try:
            body = json.loads(data[1:])
            graft(body, random.Random(seed))
        except (ValueError, IndexError, RecursionError):
            pass
        else:
            return (data[:1] + json.dumps(body).encode())[:max_size]
    return atheris.Mutate(data, max_size)


if __name__ == "__main__":
    target = {each.__name__: each for each in (frames, heads, gateway_connections, gateway_bodies)}[sys.argv.pop(1)]
    atheris.Setup(sys.argv, target, **{"custom_mutator": mutate_json} if target is gateway_bodies else {})
    atheris.Fuzz()
