import signal

pytest_plugins = [
    "tests.support.daemons",
    "tests.support.engines",
    "tests.support.library",
    "tests.support.models",
    "tests.support.repositories",
    "tests.support.sandboxes",
    "tests.support.terminals",
    "tests.support.trees",
    "tests.support.workflows",
]

# A shell starts a background run with Ctrl-C ignored, and every program under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
