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
