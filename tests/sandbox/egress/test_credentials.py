"""The proxy adds a credential to the right requests, and no reply gives it away."""

import asyncio
import base64
import gzip
import json
import ssl
import tracemalloc
import zlib
from contextlib import asynccontextmanager
from ipaddress import ip_address
from urllib.parse import quote

import h11
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landlordd.sandbox.egress.credentials import is_read, may_go_unencrypted
from landlordd.sandbox.egress.masking import CannotMask, MaskedReply
from landlordd.sandbox.egress.streams import next_event
from tests.support.egress import CompanyProxy, Page, Rig, Site, credential_for

pytestmark = [pytest.mark.fast, pytest.mark.slow]

TOKEN = "tok/4f9a+27c1=e5d8"
BEARER = f"Bearer {TOKEN}"
HIDDEN = "*" * len(TOKEN)
FETCH = [(b"Content-Type", b"application/x-git-upload-pack-request")]
WANT = b"0032want " + b"a" * 40 + b"\n"


class Tunnel:
    """This is a tenant's connection, on which it sends any bytes."""

    def __init__(self, address, reader, writer):
        self.address, self.reader, self.writer = address, reader, writer

    async def ask(self, line="GET /", *headers, body=b"", host=None):
        """Return the response's head and its body."""
        lines = [f"{line} HTTP/1.1", f"Host: {host or self.address}", *headers]
        lines += [f"Content-Length: {len(body)}"] if body else []
        self.writer.write("\r\n".join([*lines, "", ""]).encode() + body)
        parser = h11.Connection(h11.CLIENT)
        parser.send(
            h11.Request(method="HEAD" if line.startswith("HEAD") else "GET", target="/", headers=[("Host", "a")])
        )
        events = []
        while not isinstance(event := await next_event(parser, lambda: self.reader.read(65536)), h11.EndOfMessage):
            events += [] if isinstance(event, h11.InformationalResponse) else [event]
        return events[0], b"".join(each.data for each in events[1:])


@asynccontextmanager
async def tunnel(rig, address, *, trusting=None, is_encrypted=True):
    async with rig.connection() as (reader, writer):
        writer.write(f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n".encode())
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        if is_encrypted:
            context = ssl.create_default_context(cadata=trusting or rig.proxy.authority)
            context.verify_flags |= ssl.VERIFY_X509_STRICT  # Python 3.13 does this by itself.
            await writer.start_tls(context, server_hostname=address.partition(":")[0])
        yield Tunnel(address, reader, writer)


def rig_for(site, *others, ca_bundle=None, **fields):
    hosts = [each.address for each in (site, *others)]
    return Rig(hosts, hosts, credentials=[credential_for(site.address, TOKEN, **fields)], ca_bundle=ca_bundle)


def sent(site):
    return [seen.headers["Authorization"] for seen in site.seen]


@pytest.fixture
def rig(tls_site, ca_bundle):
    return rig_for(tls_site, ca_bundle=ca_bundle)


async def test_each_request_on_one_connection_is_judged_by_itself(rig, tls_site):
    tls_site.wants = BEARER
    async with tunnel(rig, tls_site.address) as opened:
        requests = [
            opened.ask("GET /", "Authorization: Bearer placeholder", "Upgrade: websocket", "Connection: upgrade"),
            opened.ask("POST /", "Expect: 100-continue", body=b"x" * 300_000),
            opened.ask("HEAD /", "X-Forwarded-Host: other.test"),
            opened.ask("GET /", body=b"DELETE / HTTP/1.1\r\nX: "),
            opened.ask("DELETE /", "Authorization: Bearer mine"),
            opened.ask(f"GET {tls_site.url}/"),
        ]
        statuses = [(await each)[0].status_code for each in requests]
    assert statuses == [200, 401, 200, 401, 401, 200]
    assert sent(tls_site) == [BEARER, None, BEARER, None, "Bearer mine", BEARER]
    assert len(tls_site.seen[1].body) == 300_000
    assert not any(seen.headers[name] for seen in tls_site.seen for name in ("Upgrade", "X-Forwarded-Host"))
    assert rig.notes[0].startswith(f"Landlord did not add the job's credential to a POST request to {tls_site.address}")


async def test_a_credential_that_the_host_rejects_is_named(rig, tls_site):
    async with tunnel(rig, tls_site.address) as opened:
        await opened.ask("GET /missing")
        tls_site.wants = "Bearer a-newer-one"
        await opened.ask("GET /")
    (note,) = rig.notes
    assert note.startswith(f"{tls_site.address} answered 401 to the job's bearer credential from VARIABLE.")


async def test_a_body_that_the_host_ignores_cannot_take_over_the_next_request(rig, tls_site):
    class Careless(tls_site.handler):
        def record(self):
            del self.headers["Content-Length"]
            return super().record()

    tls_site.RequestHandlerClass = Careless
    async with tunnel(rig, tls_site.address) as opened:
        await opened.ask("POST /", body=b"DELETE /all HTTP/1.1\r\nX: ")
        await opened.ask("GET /")
    assert [seen.method for seen in tls_site.seen if seen.headers["Authorization"]] == ["GET"]


async def test_with_write_all_but_trace_get_it(tls_site, ca_bundle):
    async with tunnel(rig_for(tls_site, ca_bundle=ca_bundle, write=True), tls_site.address) as opened:
        for line in ("PUT /", "TRACE /", "GET /info/refs?service=git-receive-pack"):
            await opened.ask(line)
    assert sent(tls_site) == [BEARER, None, BEARER]


@pytest.mark.parametrize(
    ("line", "host", "status"),
    [
        ("GET /", "other.test", 421),
        ("GET /", "site.test:1", 421),
        ("GET https://other.test/", None, 421),
        ("GET https://site.test@other.test/", None, 400),
        ("GET http://site.test/", None, 400),
        ("CONNECT other.test:443", None, 400),
        ("GET / two", None, 400),
    ],
)
async def test_a_request_that_names_another_host_goes_nowhere(rig, tls_site, line, host, status):
    async with tunnel(rig, tls_site.address) as opened:
        assert (await opened.ask(line, host=host))[0].status_code == status
    assert tls_site.seen == []


async def test_another_port_keeps_its_own_certificate_and_gets_no_credential(tls_site, authority, ca_bundle):
    with Site({"/": Page(b"other")}, authority) as other:
        tls_site.pages["/"] = Page(status=302, headers={"Location": other.url})
        rig = rig_for(tls_site, other, ca_bundle=ca_bundle)
        async with tunnel(rig, tls_site.address) as opened:
            assert (await opened.ask())[0].status_code == 302
        async with tunnel(rig, other.address, trusting=ca_bundle.read_text()) as opened:
            assert (await opened.ask())[1] == b"other"
    assert (sent(tls_site), sent(other)) == ([BEARER], [None])


@pytest.mark.parametrize("name", ["site.test", "other.test"])
async def test_a_host_that_cannot_prove_its_name_is_sent_nothing(tls_site, ca_bundle, name):
    tls_site.address = f"{name}:{tls_site.port}"
    rig = rig_for(tls_site, ca_bundle=ca_bundle if name == "other.test" else None)
    async with tunnel(rig, tls_site.address) as opened:
        response, body = await opened.ask()
    assert (response.status_code, tls_site.seen) == (502, [])
    assert rig.notes == [body.decode().strip()]
    assert f"cannot trust {tls_site.address}" in rig.notes[0]


async def test_a_credential_allows_no_host(tls_site):
    rig = Rig("none", [tls_site.address], credentials=[credential_for(tls_site.address, TOKEN)])
    assert (await rig.send(f"CONNECT {tls_site.address} HTTP/1.0\r\n\r\n")).startswith("HTTP/1.1 403")


async def test_plain_http_to_a_private_address_gets_it_in_a_tunnel_too(site):
    site.pages["/"] = lambda seen: Page(seen.headers["Authorization"].encode())
    rig = rig_for(site)
    assert (await rig.send(f"GET {site.url}/ HTTP/1.0\r\n\r\n")).endswith("\r\n\r\n" + "*" * len(BEARER))
    async with tunnel(rig, site.address, is_encrypted=False) as opened:
        await opened.ask()
    assert sent(site) == [BEARER, BEARER]


async def test_through_a_companys_proxy_it_goes_only_inside_tls(site, authority, ca_bundle, monkeypatch):
    rig = Rig(["site.test"], names=(), credentials=[credential_for("site.test", TOKEN)], ca_bundle=ca_bundle)
    with CompanyProxy(site, authority) as company:
        monkeypatch.setenv("HTTPS_PROXY", company.url)
        monkeypatch.setenv("HTTP_PROXY", company.url)
        async with tunnel(rig, "site.test:443") as opened:
            assert (await opened.ask(host="site.test"))[1] == b"hello"
        assert (await rig.send("GET http://site.test/ HTTP/1.0\r\n\r\n")).endswith("hello")
    assert (sent(company), sent(site)) == ([None, None], [BEARER])
    assert site.seen[0].headers["Proxy-Authorization"] is None


def test_it_goes_unencrypted_only_to_private_addresses():
    def may(*addresses, through_proxy=False):
        return may_go_unencrypted([*map(ip_address, addresses)], through_proxy=through_proxy)

    assert may("127.0.0.1", "::1", "10.1.2.3", "fd00::1")
    assert not any([may(), may("8.8.8.8"), may("10.1.2.3", "8.8.8.8"), may("2002:a01:203::"), may("2606:4700::1")])
    assert not may("10.1.2.3", through_proxy=True)


async def test_a_host_that_closes_after_each_reply_is_connected_to_again(rig, tls_site):
    tls_site.pages["/"] = Page(b"hello", headers={"Connection": "close"})
    async with tunnel(rig, tls_site.address) as opened:
        assert [(await opened.ask())[1] for _ in range(3)] == [b"hello"] * 3


@pytest.mark.parametrize(
    ("method", "target", "headers", "body", "expected"),
    [
        (b"GET", "/a.git/info/refs?service=git-upload-pack", [], None, True),
        (b"GET", "/docs/git-receive-pack.html?payment_method=card", [], None, True),
        (b"POST", "/My%20Team/_git/a/git-upload-pack", FETCH, WANT, True),
        (b"POST", "/a.git/git-upload-pack", FETCH, b"0014command=ls-refs\n", True),
        (
            b"POST",
            "/a.git/git-upload-pack",
            [*FETCH, (b"Content-Encoding", b"gzip")],
            gzip.compress(WANT, mtime=0),
            True,
        ),
        (b"GET", "/a.git/info/refs?service=git-receive-pack", [], None, False),
        (b"GET", "/a.git/info/refs?service=git-upload-pack&service=git-%72eceive-pack", [], None, False),
        (b"GET", "/?_method=DELETE", [], None, False),
        (b"GET", "/?a=1&%2Emethod=DELETE", [], None, False),
        (b"GET", "/?$httpMethod=DELETE", [], None, False),
        (b"GET", "/", [(b"X-HTTP-Method-Override", b"PUT")], None, False),
        (b"GET", "/", [(b"x_http_method", b"PUT")], None, False),
        (b"get", "/", [], None, False),
        (b"OPTIONS", "/", [], None, False),
        (b"PUT", "/a.git/git-upload-pack", FETCH, WANT, False),
        (b"POST", "/a.git/git-receive-pack", FETCH, WANT, False),
        (b"POST", "/api/contents/git-upload-pack", FETCH, b'{"content": ""}', False),
        (b"POST", "/a.git/git-upload-pack", [*FETCH, (b"Content-Type", b"application/json")], WANT, False),
        (b"POST", "/a.git/git-upload-pack", FETCH, None, False),
        *(
            (b"POST", f"/a.git/delete{trick}/git-upload-pack", FETCH, WANT, False)
            for trick in ("?", "#", ";", "%3F", "%00", "/..", "/%2e%2e", "\\", "/git-receive-pack")
        ),
    ],
)
def test_what_counts_as_a_read(method, target, headers, body, expected):
    assert is_read(method, target, headers, body) is expected


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        ("identity", bytes),
        ("gzip", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
        ("deflate", zlib.compress),
    ],
)
async def test_an_echo_is_masked(rig, tls_site, coding, pack):
    headers = {"Content-Encoding": coding, "Set-Cookie": "session=1", "X-Echo": TOKEN, "Accept-Ranges": "bytes"}
    tls_site.pages["/"] = Page(pack(f"sent {TOKEN}.".encode()), headers=headers)
    async with tunnel(rig, tls_site.address) as opened:
        for _ in range(2):
            response, body = await opened.ask("GET /", "Range: bytes=0-7", "Accept-Encoding: br")
            assert body.decode() == f"sent {HIDDEN}."
    received = dict(response.headers)
    assert received[b"x-echo"].decode() == HIDDEN
    assert not received.keys() & {b"set-cookie", b"accept-ranges"}
    assert received.get(b"content-encoding", b"identity") == b"identity"
    assert (tls_site.seen[0].headers["Range"], tls_site.seen[0].headers["Accept-Encoding"]) == (None, "identity")


@pytest.mark.parametrize("page", [Page(b"tok/", 206), Page(b"?", headers={"Content-Encoding": "br"})])
async def test_a_reply_that_cannot_be_searched_is_refused(rig, tls_site, page):
    tls_site.pages["/"] = page
    async with tunnel(rig, tls_site.address) as opened:
        response, body = await opened.ask()
    assert (response.status_code, b"cannot be searched" in body) == (502, True)


async def test_a_reply_that_is_cut_short_stays_so_and_shows_no_half_of_it(rig, tls_site):
    tls_site.pages["/"] = Page(TOKEN[:-1].encode(), headers={"Content-Length": 99, "Connection": "close"})
    async with tunnel(rig, tls_site.address) as opened:
        opened.writer.write(b"GET / HTTP/1.1\r\nHost: site.test\r\n\r\n")
        answer = await opened.reader.read()
    assert b"Content-Length: 99\r\n" in answer
    assert answer.endswith(b"\r\n\r\n")


async def test_web_fetch_sends_none_and_masks_it(rig, tls_site):
    tls_site.pages["/log"] = Page(f"seen: {TOKEN}".encode())
    assert await rig.proxy.fetch(f"{tls_site.url}/log") == f"seen: {HIDDEN}"
    assert sent(tls_site) == [None]


@settings(derandomize=True, deadline=None, database=None)
@given(st.binary(max_size=9), st.binary(max_size=9), st.integers(1, 40), st.integers(0, 6))
def test_each_spelling_is_masked_however_it_is_cut(before, after, size, which):
    password = 'pä/ss "w>rd"+~?'
    credential = credential_for("site.test", f"ann:{password}", "basic")
    plain = [password, quote(password, safe=""), json.dumps(password)[1:-1], credential.header.decode()[6:]]
    encoded = [base64.b64encode(before + each + after) for each in (password.encode(), credential.header)]
    encoded.append(base64.urlsafe_b64encode(before + password.encode() + after))
    text = b"ann, " + [*(before + each.encode() + after for each in plain), *encoded][which]
    masker = credential.masker()

    masked = b"".join(masker.feed(text[at : at + size]) for at in range(0, len(text), size)) + masker.finish()

    assert masked == masker.whole(text)
    assert (len(masked), masked[:5]) == (len(text), b"ann, ")
    assert masked.count(b"*") >= len(password)


def test_what_is_held_back_tells_nothing_of_the_secret():
    credential = credential_for("site.test", TOKEN)
    right, wrong = (credential.masker().feed(b"." * 99 + guess) for guess in (b"tok/4", b"tok/5"))
    assert right == wrong
    assert credential.masker().feed(b"data: 1\n") == b"data: 1\n"


def gzipped_reply():
    response = h11.Response(status_code=200, headers=[("Content-Encoding", "gzip")])
    return MaskedReply(response, credential_for("site.test", TOKEN).masker())


def test_memory_does_not_follow_the_size_of_a_reply():
    packed, reply = gzip.compress(bytes(16 * 2**20)), gzipped_reply()
    tracemalloc.start()
    size = sum(map(len, reply.feed(packed))) + len(reply.finish())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (size, peak < 4 * 2**20) == (16 * 2**20, True)


def test_half_a_gzip_stream_is_an_error():
    reply = gzipped_reply()
    list(reply.feed(gzip.compress(TOKEN.encode())[:-12]))
    with pytest.raises(CannotMask):
        reply.finish()


async def test_a_body_of_tiny_chunks_lets_other_tasks_run():
    parser = h11.Connection(h11.SERVER)
    parser.receive_data(b"PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n" + b"1\r\nx\r\n" * 100)
    turns = []

    for number in range(100):
        asyncio.get_running_loop().call_soon(turns.append, number)
        await next_event(parser, None)
        assert turns[-1:] == [number]
