#!/bin/sh
# Installs a Debian package that a make target found missing, or tells an ordinary user the command.
#
#   install_package.sh PACKAGE REASON
set -eu
package=$1
reason=$2

if ! command -v apt-get >/dev/null; then
  echo "$reason. Install what your system has for Debian's $package, then run make again." >&2
  exit 1
fi
if [ "$(id -u)" != 0 ]; then
  printf '%s. Run this, then make again:\n  sudo apt-get update && sudo apt-get install -y %s\n' "$reason" "$package" >&2
  exit 1
fi

echo "$reason, so $package is being installed."
# One source that does not answer fails the update, though the others may have the package.
apt-get update -qq || true
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$package"
