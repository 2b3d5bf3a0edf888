"""What must hold of the parsers that read a tenant's bytes. Hypothesis checks it in CI, and atheris at length."""

import contextlib
import itertools
import re

import h11

from landlordd.sandbox.egress.request_parser import BadRequest, parse_head
from landlordd.shim import frames
from landlordd.spec.network import canonical_host

MAX_PAYLOAD = 40


def pieces(data, cuts):
    return [data[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), max([len(data), *cuts])])]


def check_frames(data, cuts):
    """Any bytes are read exactly or refused, wherever they are cut, and less than a frame is held."""
    reader = frames.FrameReader(MAX_PAYLOAD)
    fed = read = b""
    refused = True
    with contextlib.suppress(frames.BadFrame):
        for piece in pieces(data, cuts):
            fed += piece
            for kind, stream, payload in reader.feed(piece):
                assert frames.READY <= kind <= frames.CLOSE
                assert len(payload) <= MAX_PAYLOAD
                read += frames.encode(kind, stream, payload)
            assert read == fed[: len(fed) - reader.held]
            assert reader.held < frames.HEADER.size + MAX_PAYLOAD
        refused = False
    assert refused == _is_refused_whole(data)


def check_head(data, cut):
    """Any bytes give a refusal, a wait, or a head that is safe to pass on. Where they are cut changes nothing."""
    head = _head_of(data)
    assert _head_of(data[:cut]) in (None, head)
    if head in (None, "refused"):
        return
    assert canonical_host(head.host) == head.host
    assert re.fullmatch(r"[a-z0-9_:][a-z0-9_.:-]*", head.host)
    assert 0 < head.port < 65536
    assert head.path is None or head.path.startswith("/")
    assert not any(name.lower().startswith(b"proxy-") for name, _ in head.headers)
    sent = h11.Connection(h11.CLIENT).send(
        h11.Request(method=head.method, target=head.path or "/", headers=[("Host", "x"), *head.headers])
    )
    assert sent.count(b"\n") == sent.count(b"\r") == len(head.headers) + 3


def _is_refused_whole(data):
    try:
        frames.FrameReader(MAX_PAYLOAD).feed(data)
    except frames.BadFrame:
        return True
    return False


def _head_of(data):
    try:
        return parse_head(data)
    except BadRequest:
        return "refused"
