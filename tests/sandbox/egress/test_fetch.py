import gzip
import tracemalloc

import pytest

from landlordd.sandbox.egress.fetch import MAX_BYTES, MAX_CHARACTERS, page_text
from landlordd.sandbox.egress.proxy import FetchFailed
from tests.support.egress import CompanyProxy, Page, Rig


def open_to(site, **settings):
    return Rig([site.address], [site.address], **settings)


def redirect(location):
    return Page(status=302, headers={"Location": location})


async def test_a_long_page_is_read_in_parts(site):
    site.pages["/long"] = Page(b"a" * MAX_CHARACTERS + b"the end", headers={"Content-Type": "text/plain"})
    fetch = open_to(site).proxy.fetch
    assert (await fetch(f"{site.url}/long")).endswith("a\n[more from offset 8000, of 8007 characters]")
    assert await fetch(f"{site.url}/long", MAX_CHARACTERS) == "the end"
    with pytest.raises(FetchFailed, match="only 8,007 characters"):
        await fetch(f"{site.url}/long", 9000)


async def test_html_comes_as_text_after_a_redirect(site):
    html = (
        "<script>x()</script><nav>Menu</nav><h1>Café</h1><p>See <a href='/api'>the API</a><!-- no --> &amp; more</p>"
        "<pre>if a:\n    b</pre><table><tr><td>one</td><td>two</td></tr></table>"
    )
    site.pages["/old"] = redirect("new")
    site.pages["/new"] = Page(html.encode("latin-1"), headers={"Content-Type": "text/html; charset=latin-1"})
    rig = open_to(site)
    assert await rig.proxy.fetch(f"{site.url}/old") == "Café\nSee [the API](/api) & more\nif a:\n    b\none two"
    assert rig.lookups == ["site.test", "site.test"]


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("http://other.test:{port}/", "landlordctl allow k3x9qa other.test:"),
        ("http://0x7f.1:{port}/", "127.0.0.1:.*loopback"),
        ("ftp://site.test:{port}/", "not an http:// or https:// URL"),
    ],
)
async def test_a_redirect_is_decided_like_a_new_request(site, location, message):
    site.pages["/away"] = redirect(location.format(port=site.port))
    rig = open_to(site)
    with pytest.raises(FetchFailed, match=message):
        await rig.proxy.fetch(f"{site.url}/away")
    assert rig.lookups == ["site.test"]
    assert len(site.seen) == 1


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (redirect("/page"), "more than 10 redirects"),
        (Page(b"gone for good", 410), "HTTP 410: gone for good"),
        (Page(b"\x89PNG\0\0", headers={"Content-Type": "image/png"}), "not text but image/png"),
        (Page(b"not gzip", headers={"Content-Encoding": "gzip"}), "cannot get the page"),
    ],
)
async def test_pages_that_cannot_be_had(site, page, message):
    site.pages["/page"] = page
    with pytest.raises(FetchFailed, match=message):
        await open_to(site).proxy.fetch(f"{site.url}/page")


@pytest.mark.parametrize(
    "url", ["", "site.test", "http://", "http://[", "http://a.test:99999", "http://a b/", "http://\ud800/", "x" * 9000]
)
async def test_bad_urls(url):
    with pytest.raises(FetchFailed, match="URL"):
        await Rig("none").proxy.fetch(url)


async def test_a_compressed_flood_is_cut_as_it_is_read(site):
    site.pages["/flood"] = Page(gzip.compress(b"x" * 100_000_000), headers={"Content-Encoding": "gzip"})
    rig = open_to(site)
    await rig.proxy.fetch(site.url)
    tracemalloc.start()
    try:
        text = await rig.proxy.fetch(f"{site.url}/flood")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert text.startswith("x" * MAX_CHARACTERS + "\n[more from offset 8000, of 2097")
    assert peak < 10 * MAX_BYTES


@pytest.mark.parametrize(
    "html",
    [
        "",
        "<?xml version='1.0' encoding='utf-16'?><p>x",
        "<div>" * 100_000 + "x",
        "<ul><li>" * 120 + "x<br>" * 100_000,
        "<ul><li>" * 120 + "<pre>" + "x\n" * 500_000,
        "<table><tr><td>" + "x" * 500_000 + "<tr><td>x" * 5000,
        "<p style='margin-top: 99999999999px; padding-left: 99999999999px'>x",
        "<ol><li value='x'>x",
    ],
    ids=range(8),
)
def test_no_layout_makes_the_text_much_larger_than_the_page(html):
    assert len(page_text(html.encode(), "text/html", "no-such-charset")) <= 3 * len(html)


async def test_tls_is_verified_against_the_ca_bundle(tls_site, ca_bundle):
    with pytest.raises(FetchFailed, match=r"cannot trust.*ca_bundle"):
        await open_to(tls_site).proxy.fetch(tls_site.url)
    assert await open_to(tls_site, ca_bundle=ca_bundle).proxy.fetch(tls_site.url) == "hello"


async def test_the_daemons_proxy_gets_the_password_and_the_site_does_not(site, authority, ca_bundle, monkeypatch):
    rig = Rig(["site.test"], names=(), ca_bundle=ca_bundle)
    with CompanyProxy(site, authority) as company:
        monkeypatch.setenv("HTTP_PROXY", company.url)
        monkeypatch.setenv("HTTPS_PROXY", company.url)
        assert await rig.proxy.fetch("http://site.test/") == "hello"
        assert await rig.proxy.fetch("https://site.test/") == "hello"
    assert [seen.method for seen in company.seen] == ["GET", "CONNECT"]
    assert "Proxy-Authorization" not in site.seen[0].headers
