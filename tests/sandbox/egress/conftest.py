from tests.support.egress import no_machine_proxy  # noqa: F401
from tests.support.sites import authority, ca_bundle, site, tls_site  # noqa: F401
