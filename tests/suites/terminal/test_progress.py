"""What a terminal shows before any tenant runs."""


def test_an_upload_and_a_setup_show_their_progress(terminal, tmp_path):
    (tmp_path / "data").write_bytes(bytes(2048))
    screen = terminal("submit", "--check", "--source", tmp_path, "--setup", "sleep 999", "--cancel-on-exit")
    screen.until("^Uploaded 1 file", r"^  \d:\d\d setup: running sleep 999$", "^Ctrl-C cancels the job")
    assert b"2 KiB of 2 KiB" in screen.raw
    screen.type("\x03")
    assert screen.finish() == 130
