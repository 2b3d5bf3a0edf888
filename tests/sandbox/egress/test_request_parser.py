import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landlordd.sandbox.egress.request_parser import MAX_HEAD, BadRequest, parse_head
from tests.support.properties import check_head

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)


def request(line, *headers):
    return "\r\n".join([f"{line} HTTP/1.1", "Host: lie.test", *headers, "", ""]).encode()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("CONNECT Example.COM.:443", ("example.com", 443, None)),
        ("CONNECT [2600:0::1]:22", ("2600::1", 22, None)),
        ("GET http://example.com", ("example.com", 80, "/")),
        ("GET HTTP://example.com:81?q=/a", ("example.com", 81, "/?q=/a")),
        ("GET http://example.com//other.test/#@other.test", ("example.com", 80, "//other.test/")),
        ("GET http://0xb.1/", ("11.0.0.1", 80, "/")),
    ],
)
def test_the_request_line_alone_names_the_host(line, expected):
    head = parse_head(request(line))
    assert (head.host, head.port, head.path) == expected


@pytest.mark.parametrize(
    "data",
    [
        request("GET /"),
        request("GET ftp://example.com/"),
        request("GET http://example.com@other.test/"),
        request("GET http://example.com\\.other.test/"),
        request("GET http://example.com%2eother.test/"),
        request("CONNECT example.com"),
        request("CONNECT example.com:0"),
        request("CONNECT example.com:65536"),
        request("CONNECT *.example.com:443"),
        request("CONNECT --help:443"),
        request("CONNECT 1.2.3.4.5:443"),
        request("CONNECT [fe80::1%eth0]:443"),
        request("POST http://example.com/", "Content-Length: 1", "Transfer-Encoding: chunked"),
        request("POST http://example.com/", "Content-Length: 1", "Content-Length: 2"),
        b"\x16\x03\x01\x02\x00",
    ],
)
def test_ambiguous_requests_are_refused(data):
    with pytest.raises(BadRequest):
        parse_head(data)


def test_the_size_limit_is_exact_and_counts_only_the_head():
    def padded(size):
        return request("CONNECT a.test:1", "X: " + "x" * (size - len(request("CONNECT a.test:1", "X: "))))

    assert parse_head(padded(MAX_HEAD) + b"y" * MAX_HEAD).parser.trailing_data[0] == b"y" * MAX_HEAD
    with pytest.raises(BadRequest) as refusal:
        parse_head(padded(MAX_HEAD + 1))
    assert refusal.value.status == 431


def test_one_hop_headers_go_but_framing_cannot_be_talked_away():
    headers = ["Connection: X-Hop, Content-Length", "X-Hop: 1", "Proxy-Authorization: x", "Content-Length: 3"]
    assert parse_head(request("POST http://a.test/", *headers)).headers == [(b"Content-Length", b"3")]


PIECES = ["a.test", ":80", ":443", "::1", "0x7f", "xn--", *"*.:/@#?[]%1-\\ \r\n\0\xff\t"]
HEADERS = ["Content-Length: 2", "Transfer-Encoding: chunked", "Connection: host", "Host: b.test", " fold", "X:"]
requests = st.builds(
    lambda start, pieces, headers, rest: request(start + "".join(pieces), *headers) + rest,
    st.sampled_from(["GET http://", "GET http://a.test", "POST http://a.test/", "CONNECT ", "CONNECT a.test"]),
    st.lists(st.sampled_from(PIECES), max_size=4),
    st.lists(st.sampled_from(HEADERS), max_size=2),
    st.binary(max_size=8),
)


@seeded
@given(requests | st.binary(), st.integers(0, 100))
def test_any_bytes_give_a_refusal_a_wait_or_a_head_that_is_safe_to_pass_on(data, cut):
    check_head(data, cut)
