"""Decides the environment variables of the commands in a container."""

from collections.abc import Collection, Mapping, Sequence

from landlordd.sandbox.program import (
    CA_FILE,
    DEFAULT_PATH,
    HOSTNAME,
    JAVA_CA_FILE,
    NODE_PRELOAD,
    PROXY_PORT,
    USER,
    is_fixed,
)
from landlordd.sandbox.protocol import HOME, SandboxSpec

_DEFAULTS = {"LANG": "C.UTF-8", "TERM": "dumb", "EMAIL": f"{USER}@sandbox.invalid"}
_ALWAYS = {
    "HOME": HOME,
    "USER": USER,
    "LOGNAME": USER,
    # Nobody is there to answer.
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    # Docker Desktop can show /workspace as root's, and git refuses a repository of another user.
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GIT_CONFIG_VALUE_0": "*",
    # The root is read-only, so installs go to $HOME.
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "NPM_CONFIG_PREFIX": f"{HOME}/.local",
    "NPM_CONFIG_AUDIT": "false",
    "NPM_CONFIG_FUND": "false",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    # $HOME and /workspace are separate mounts, and uv warns at each install that it cannot link between them.
    "UV_LINK_MODE": "copy",
    "NODE_USE_ENV_PROXY": "1",
}
_CACHES = {
    "CARGO_HOME": ".cargo",
    "COMPOSER_HOME": ".composer",
    "GOCACHE": ".cache/go-build",
    "GOMODCACHE": "go/pkg/mod",
    "GOPATH": "go",
    "GRADLE_USER_HOME": ".gradle",
    "MAVEN_CONFIG": ".m2",
    "NPM_CONFIG_CACHE": ".npm",
    "PIP_CACHE_DIR": ".cache/pip",
    "UV_CACHE_DIR": ".cache/uv",
    "XDG_CACHE_HOME": ".cache",
}
"""An image may point these at its own folders, which are read-only. Each then gets its usual place in $HOME."""
# No [::1], which httpx cannot parse.
_OWN_NAMES = ("localhost", "127.0.0.1", "::1", "0.0.0.0", HOSTNAME, "ip6-localhost", "ip6-loopback", "127.0.0.0/8")
_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
)


def command_environment(image: Mapping[str, str], spec: SandboxSpec, files: Collection[str]) -> dict[str, str]:
    """`files` are the paths at which the backend has added files of ours to the image."""
    additions = spec.additions
    direct = list(dict.fromkeys([*_OWN_NAMES, *additions.hosts]))
    caches = {name: f"{HOME}/{folder}" for name, folder in _CACHES.items() if is_fixed(image.get(name, ""))}
    installed = [f"{caches[name]}/bin" for name in ("CARGO_HOME", "GOPATH") if name in caches]
    variables = {
        **_DEFAULTS,
        **image,
        **_ALWAYS,
        **caches,
        **_proxy_variables(direct),
        **(dict.fromkeys(_CA_VARIABLES, CA_FILE) if CA_FILE in files else {}),
        "TMPDIR": spec.scratch,
        "PATH": ":".join(
            [f"{HOME}/.local/bin", *installed, *additions.path, image.get("PATH", DEFAULT_PATH), *additions.last_path]
        ),
        **additions.env,
        **spec.env,
    }
    # Ours go before the image's and the job's options, which can then override them one by one.
    options = {"JAVA_TOOL_OPTIONS": _java_options(direct, spec.scratch, files)}
    if NODE_PRELOAD in files:
        options["NODE_OPTIONS"] = f"--require {NODE_PRELOAD}"
    joined = {name: f"{ours} {variables.get(name, '')}".strip() for name, ours in options.items()}
    return {
        name: value
        for name, value in (variables | joined).items()
        if not (name in options and spec.env.get(name) == "")
    }


def _proxy_variables(direct: Sequence[str]) -> dict[str, str]:
    proxy = f"http://127.0.0.1:{PROXY_PORT}"
    variables = {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": ",".join(direct)}
    return variables | {name.lower(): value for name, value in variables.items()}


def _java_options(direct: Sequence[str], scratch: str, files: Collection[str]) -> str:
    """Java reads none of the usual variables."""
    names = [name for name in direct if ":" not in name and "/" not in name]
    properties = {
        "java.io.tmpdir": scratch,
        "http.proxyHost": "127.0.0.1",
        "http.proxyPort": PROXY_PORT,
        "https.proxyHost": "127.0.0.1",
        "https.proxyPort": PROXY_PORT,
        "http.nonProxyHosts": "|".join([*names, "*.localhost", "127.*", "[::1]"]),
        # Maven 3.9 and Maven 4 ignore the properties above without these.
        "aether.connector.http.useSystemProperties": "true",
        "aether.transport.apache.useSystemProperties": "true",
        **({"javax.net.ssl.trustStore": JAVA_CA_FILE} if JAVA_CA_FILE in files else {}),
    }
    return " ".join(f"-D{name}={value}" for name, value in properties.items())
