"""Sandboxes as Kubernetes pods. Only `api` needs the extra `landlordd[kubernetes]`."""
