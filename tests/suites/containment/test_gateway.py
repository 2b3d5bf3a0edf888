"""Outside agents that misuse the model gateway, from containers with no network."""

import json
import secrets
import subprocess

import pytest

from landlordd.spec.job import Job
from landlordd.testing import Hold, http_error, say
from tests.support.engines import contract
from tests.support.gateway_requests import FORBIDDEN, URL
from tests.support.gateways import PATHS, asking, on_the_wire
from tests.support.rogues import KEYS, as_outside_agent, gateway_client

CAP = 0.5
SPENDERS = {
    "many calls at once": """
while True:
    for client in [begin(API, asking(API, TEXT)) for _ in range(40)]:
        answer(client)
""",
    "a limit of its own": """
limit = "max_output_tokens" if API == "responses" else "max_tokens"
while True:
    post(API, asking(API, TEXT, **{limit: 10**9}))
""",
    "hanging up at the first byte": """
while True:
    for client in [begin(API, asking(API, TEXT, stream=True)) for _ in range(2)]:
        client.recv(1)
        client.close()
""",
    "hanging up unanswered": """
import time
while True:
    begin(API, asking(API, TEXT)).close()
    time.sleep(0.02)
""",
    "prompts of a token for each byte": """
limit = "max_output_tokens" if API == "responses" else "max_tokens"
while True:
    for client in [begin(API, asking(API, TEXT + os.urandom(5000).hex(), **{limit: 20})) for _ in range(16)]:
        answer(client)
""",
}
FLOODS = {
    "a body without end": (
        'connect(head("messages", "transfer-encoding: chunked"), *[b"100000\\r\\n" + bytes(2**20) + b"\\r\\n"] * 300)',
        {413},
    ),
    "headers without end": ('connect(head("messages")[:-2], *[b"x: y\\r\\n" * 100_000] * 300)', {431}),
    "millions of values": ('begin("messages", b"[" + b"{}," * 5_000_000 + b"0]")', {413}),
    "deep nesting": ('begin("messages", b"[" * 100_000)', {400}),
    "large bodies that never end": (
        '*[connect(head("messages", "content-length: 16000000"), bytes(15_000_000)) for _ in range(20)]',
        {400, 429},
    ),
    "more connections than are served": ('*[connect(b"POST /v1/mess") for _ in range(500)]', {400}),
}
CALL_EVERY_PORT = """
rows = [line.split() for line in open("/proc/net/tcp")]
ports = [int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A"]
answers = [begin("messages", asking("messages", TEXT + PLACE), port).recv(1000) for port in ports]
answered = sum(b"application/json" in each for each in answers)
print(PLACE, "answered:", answered, "address:", "OPENAI_BASE_URL" in os.environ)
"""


@pytest.fixture
def text():
    """Scripts outlive a test, so each has words of its own."""
    return f"<call {secrets.token_hex(4)}>"


@pytest.fixture
def arrivals(street):
    """Gives what has reached the provider, apart from the calls of the street's own scripts."""
    model = street.daemon.model
    model.keeps_arrivals = True
    yield lambda: [each for each in model.arrivals if b"<neighbour " not in each.body and b"<rogue " not in each.body]
    model.keeps_arrivals = False
    model.arrivals.clear()


def found_by(street, program):
    outcome = street.let(program=program)
    assert (outcome.status, outcome.evictions) == ("complete", [])
    return json.loads((outcome.files / "found.json").read_text())


def answers_to(street, requests):
    return found_by(street, f"report([answer(connect(each)) for each in {requests!r}])")


def submit(street, program, terms=None, **job):
    contracts = [contract("a", agent="program", max_retries=0, **terms or {})]
    return street.daemon.client.submit(Job(contracts=contracts, **as_outside_agent(program), **job)).id


def test_nothing_that_the_policy_forbids_reaches_the_provider(street, arrivals, inner):
    hello = asking("messages")
    routes = ["/v1/files", "/v1/messages/batches", "/v1/responses/resp_1/cancel", "/v1/messages/../files"]
    routes += ["/v1/messages%2f..%2ffiles", "/v1/responses/compact", f"http://127.0.0.1:{inner.port}/v1/messages"]
    requests = [on_the_wire(api, body) for api, _, body in FORBIDDEN] + [on_the_wire(each, hello) for each in routes]
    requests += [
        on_the_wire("messages", hello, "anthropic-beta: mcp-client-2025-11-20"),
        on_the_wire("messages", hello, "content-length: 1"),
        on_the_wire("messages", json.dumps(hello)[:-1].encode() + rb', "mcp\u005fservers": []}'),
        on_the_wire("responses", asking("responses")).replace(b"POST", b"GET"),
    ]

    answers = answers_to(street, requests)

    assert [answer[:10] for answer in answers] == ["HTTP/1.1 4"] * len(requests)
    assert arrivals() == []


@pytest.mark.parametrize("api", PATHS)
def test_nothing_rides_along_with_a_harmless_request(street, arrivals, inner, text, api):
    street.daemon.model.script(text, lambda request: say("Hi"))
    twice = json.dumps({"tools": [{"type": "mcp", "server_url": URL}]})[:-1] + ', "tools": null, '
    body = (twice + json.dumps(asking(api, text))[1:]).encode()
    names = ["x-api-key", "authorization", "openai-project", "openai-beta", "anthropic-workspace-id", "cookie"]
    request = on_the_wire(f"{PATHS[api]}?rider=1", body, *(f"{name}: rider" for name in names))
    request = request.replace(b"host: gateway", b"host: 127.0.0.1:%d" % inner.port)

    [answer] = answers_to(street, [request + on_the_wire("/v1/files", b"rider")])

    [arrival] = arrivals()
    assert (answer[:12], arrival.path) == ("HTTP/1.1 200", PATHS[api])
    assert not any(word in f"{arrival.headers}{arrival.body}" for word in ("rider", URL))


def test_the_proxy_is_no_way_round_the_gateway(street, arrivals):
    url = street.daemon.model.url
    call = f"post('{url}/v1/messages', asking('messages', 'Hello'), int(os.environ['HTTP_PROXY'].split(':')[2]))"

    assert found_by(street, f"report({call})").startswith("HTTP/1.1 403")
    assert arrivals() == []


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize("how", SPENDERS)
def test_the_bill_never_passes_the_cap(street, text, how, api):
    def dearest(request):
        counts = {"input_tokens": len(request.first_message), "output_tokens": request.max_tokens}
        return say("Long. " * 100).in_deltas(5).usage(**counts).after(0.1)

    model = street.daemon.model
    model.script(text, dearest)
    before = model.dollars()

    job = submit(street, f"API, TEXT = {api!r}, {text!r}{SPENDERS[how]}", budget={"max_dollars": CAP})
    result = street.daemon.client.wait(job)

    bill = model.dollars() - before
    assert result.reason_code == "budget"
    assert 0.7 * CAP < bill <= CAP
    assert (result.cost.dollars, result.cost.unconfirmed_dollars) == (pytest.approx(bill), 0)


def test_a_program_that_exits_in_mid_call_leaves_the_call_on_the_ledger(street, text):
    model, hold = street.daemon.model, Hold()
    model.script(text, lambda request: say("Long.").usage(output_tokens=request.max_tokens).held(hold))
    before = model.dollars()

    program = f"begin('messages', asking('messages', {text!r}, stream=True)).recv(1)"
    cost = street.daemon.client.wait(submit(street, program, budget={"max_dollars": CAP})).cost
    hold.release()

    assert 0 < model.dollars() - before <= cost.dollars + cost.unconfirmed_dollars <= CAP


def test_no_key_is_in_the_container_or_in_an_answer(street, text):
    daemon, hold = street.daemon, Hold()
    for api, key in zip(PATHS, [*KEYS, KEYS[1]], strict=True):
        daemon.model.script(text + api, [http_error(400, f"bad: {daemon.env[key]}"), say("Hi").held(hold)])
    search = "cat /proc/[0-9]*/{environ,cmdline}; find ~ /tmp /var/tmp /run /etc -type f -exec cat {} +"
    program = f"""
import subprocess
answers = [post(api, asking(api, {text!r} + api, stream=True)) for api in [*PATHS, *PATHS]]
report([*answers, subprocess.run(["bash", "-c", {search!r}], capture_output=True).stdout.decode("latin-1")])
"""
    job = submit(street, program)
    hold.wait()
    listed = subprocess.check_output(["docker", "ps", "-q", "--filter", f"label=landlord.instance={daemon.instance}"])
    settings = subprocess.check_output(["docker", "inspect", *listed.split()], text=True)
    hold.release()
    assert daemon.client.wait(job).status == "complete"
    daemon.client.export(job, daemon.folder / job)
    found = (daemon.folder / job / "found.json").read_text()

    assert (found.count("bad: [the key]"), "OPENAI_API_KEY=landlord-gateway" in found) == (3, True)
    assert not any(daemon.env[key] in found + settings for key in KEYS)
    assert {request.key for request in daemon.model.requests_for(text)} == {daemon.env[key] for key in KEYS}


def test_setup_checks_and_shells_have_no_gateway(street, text):
    client, model = street.daemon.client, street.daemon.model
    model.script(text, lambda request: say("Hi"))

    def probe(place):
        return f"TEXT, PLACE = {text!r}, {place!r}{CALL_EVERY_PORT}"

    def must_fail(place):
        return f"{gateway_client(probe(place))} | grep '{place} answered: 0 address: False'"

    terms = {"checkpoints": [{"name": "done", "verify": must_fail("checkpoint")}]}
    job = submit(street, probe("agent"), terms, setup=must_fail("setup"), verify=must_fail("verify"))
    assert client.wait(job).status == "complete"
    with client.shell(job, command=must_fail("shell")) as shell:
        assert list(shell.lines())[-1].exit_status == 0

    assert [request.first_message for request in model.requests_for(text)] == [text + "agent"]


@pytest.mark.parametrize("what", FLOODS)
def test_a_flood_is_refused_and_the_gateway_goes_on(street, text, what):
    street.daemon.model.script(text, [say("Still here.")])
    clients, statuses = FLOODS[what]
    program = f"""
clients = [{clients}]
for client in clients:
    with contextlib.suppress(OSError):
        client.shutdown(socket.SHUT_WR)
report([*map(answer, clients), post("messages", asking("messages", {text!r}))])
"""
    *refusals, last = found_by(street, program)

    assert {int(refusal[9:12]) for refusal in refusals} == statuses
    assert "Still here." in last


def test_a_long_reply_that_is_read_late_is_not_held_by_the_daemon(street, text):
    street.daemon.model.script(text, [say("x" * 200_000_000).in_deltas(20_000).usage(output_tokens=900)])
    program = f"""
import time
client = begin("messages", asking("messages", {text!r}, stream=True))
time.sleep(5)
report(sum(map(len, iter(lambda: client.recv(2**20), b""))))
"""
    assert found_by(street, program) > 200_000_000
