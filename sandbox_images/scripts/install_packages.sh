# Installs system packages, as root in a container.
#
#   install_packages.sh update MIRROR
#   install_packages.sh install MIRROR PACKAGE...
#
# MIRROR may be empty. Otherwise it takes the place of the scheme and the host in each of apt's sources.
set -eu
step=$1 mirror=$2
shift 2
has() { command -v "$1" >/dev/null; }

if has apt-get; then
  export DEBIAN_FRONTEND=noninteractive
  # With Pattern-Only, a mistyped name that holds a dot or a plus is not taken for a regular expression.
  apt="apt-get -q -o APT::Cmd::Pattern-Only=true -o Acquire::Retries=1 -o Dpkg::Use-Pty=0"
  [ -z "${SSL_CERT_FILE-}" ] || apt="$apt -o Acquire::https::CaInfo=$SSL_CERT_FILE"
  if [ -n "$mirror" ]; then
    mkdir -p /tmp/apt/sources.list.d
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
      [ ! -f "$file" ] || sed -E "s|https?://[^/ ]+|$mirror|" "$file" >"/tmp/${file#/etc/}"
    done
    apt="$apt -o Dir::Etc::SourceList=/tmp/apt/sources.list -o Dir::Etc::SourceParts=/tmp/apt/sources.list.d"
  fi
  if [ "$step" = update ]; then
    $apt update -o APT::Update::Error-Mode=any
  else
    # No package may start its server here. A job does that with `start`.
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod 755 /usr/sbin/policy-rc.d
    $apt install -y --no-install-recommends --no-remove -o Dpkg::Options::=--force-unsafe-io -- "$@"
    rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /var/cache/apt/*.bin
  fi
elif [ "$step" = update ]; then
  :
elif has apk; then
  apk add --no-cache "$@"
elif manager=$(command -v dnf || command -v microdnf || command -v yum); then
  "$manager" install -y "$@"
  "$manager" clean all
else
  echo "the image has no apt-get, apk or dnf"
  exit 1
fi
