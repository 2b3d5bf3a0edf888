#!/bin/sh
# Makes .venv with the given Python. Debian ships the part that puts pip there as a package of its own.
#
#   make_venv.sh PYTHON
set -eu
python=$1

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "Landlord needs Python 3.11 or later, and $python is not that. Name one, as in: make PYTHON=python3.11" >&2
  exit 1
fi
if ! "$python" -c 'import ensurepip, venv' 2>/dev/null; then
  version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
  "${0%/*}/install_package.sh" "python$version-venv" "$python cannot make a virtual environment"
fi
"$python" -m venv .venv
