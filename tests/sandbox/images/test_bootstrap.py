import shutil

import pytest

from landlordd.sandbox.images.bootstrap import bootstrap, distribution_sources
from landlordd.sandbox.images.builder import Builder, StepFailed


def test_only_the_distributions_own_archives_are_used():
    indexes = [
        ("https://vendor.example/", "noble", "main"),
        ("https://engine.example/", "noble", "stable"),
        ("https://node.example/", "nodistro", "main"),
        ("http://mirror.example/", "noble-updates", "main"),
        ("http://mirror.example/", "noble", "universe"),
        ("http://mirror.example/", "noble", "main"),
        ("http://mirror.example/", "noble", "main"),
        ("http://mirror.example/", "noble", "multiverse"),
        ("http://mirror.example/", "noble-backports", "main"),
        ("http://fixes.example/", "noble-security", "main"),
    ]
    assert distribution_sources(indexes, "noble") == [
        "deb http://mirror.example/ noble main universe",
        "deb http://mirror.example/ noble-updates main",
        "deb http://fixes.example/ noble-security main",
    ]


def test_with_no_updates_suite_the_first_archive_is_the_distributions():
    indexes = [("http://mirror.example/", "trixie", "main"), ("https://vendor.example/", "trixie", "main")]
    assert distribution_sources(indexes, "trixie") == ["deb http://mirror.example/ trixie main"]


def test_sources_that_name_a_class_of_release_serve_too():
    indexes = [("http://mirror.example/", "stable", "main"), ("http://mirror.example/", "stable-updates", "main")]
    assert distribution_sources([("https://vendor.example/", "stable", "main"), *indexes], "trixie") == [
        "deb http://mirror.example/ stable main",
        "deb http://mirror.example/ stable-updates main",
    ]


def test_no_source_is_an_error_with_a_cure():
    with pytest.raises(StepFailed, match="apt has no source for trixie"):
        distribution_sources([("https://node.example/", "nodistro", "main")], "trixie")


@pytest.mark.parametrize(("programs", "cure"), [([], "registry mirror"), (["apt-get"], "install mmdebstrap")])
def test_a_host_with_no_tool_is_told_the_cure(monkeypatch, programs, cure):
    monkeypatch.setattr(shutil, "which", lambda name, path=None: name if name in programs else None)
    with pytest.raises(StepFailed, match=cure):
        bootstrap(Builder(None, print), ["git"], "unused")
