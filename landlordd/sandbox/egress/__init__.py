"""A container's only way out: an HTTP proxy that runs on the host, at the far end of the shim's stream.

A name is checked before it is looked up, since a lookup alone can carry data. It is looked up once, and the
connection goes to the addresses that were checked. One connection from the container reaches one host.
"""
