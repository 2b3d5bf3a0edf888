import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landlordd.shim import frames
from tests.support.properties import MAX_PAYLOAD, check_frames, pieces

seeded = settings(derandomize=True, deadline=None)
good_frames = st.tuples(
    st.integers(frames.READY, frames.CLOSE), st.integers(0, 2**32 - 1), st.binary(max_size=MAX_PAYLOAD)
)
cuts = st.lists(st.integers(0, 400))


@seeded
@given(st.lists(good_frames), cuts)
def test_frames_come_back_however_the_bytes_are_cut(sent, cuts):
    reader = frames.FrameReader(MAX_PAYLOAD)
    wire = b"".join(frames.encode(*frame) for frame in sent)
    assert [frame for piece in pieces(wire, cuts) for frame in reader.feed(piece)] == sent
    assert reader.held == 0


@seeded
@given(st.lists(st.binary(max_size=12) | good_frames.map(lambda frame: frames.encode(*frame))), cuts)
def test_any_bytes_are_read_exactly_or_refused_and_little_is_held(parts, cuts):
    check_frames(b"".join(parts), cuts)


def test_an_oversized_frame_is_refused_at_its_header():
    with pytest.raises(frames.BadFrame, match="41 bytes"):
        frames.FrameReader(MAX_PAYLOAD).feed(frames.HEADER.pack(frames.DATA, 1, MAX_PAYLOAD + 1))
