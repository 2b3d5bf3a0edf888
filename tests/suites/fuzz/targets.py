"""python -m tests.suites.fuzz.targets NAME [libFuzzer's arguments]"""

import sys

import atheris

with atheris.instrument_imports(include=["landlordd", "h11", "ipaddress"]):
    from tests.support.properties import check_frames, check_head


def frames(data):
    check_frames(data[3:], data[:3])


def heads(data):
    check_head(data[1:], sum(data[:1]))


if __name__ == "__main__":
    target = {"frames": frames, "heads": heads}[sys.argv.pop(1)]
    atheris.Setup(sys.argv, target)
    atheris.Fuzz()
