#!/bin/sh
# Writes a root file system to stdout, as a tar archive, with no image registry.
#
#   bootstrap.sh mmdebstrap|debootstrap PACKAGE...
#
# APT_SOURCES is a sources.list whose first line is the main archive, and APT_OPTIONS an apt.conf that says how
# this host reaches it. They may hold passwords, so they are not arguments, and the result keeps none.
set -eu
umask 022
tool=$1
shift
read -r _ mirror suite components <<END
$APT_SOURCES
END

# Three scripts that take the new root as $1. They are variables because mmdebstrap, run by an ordinary user,
# runs them under another user id, which may not read our files.
export CONFIGURE='
echo "$APT_OPTIONS" >"$1/etc/apt/apt.conf.d/99bootstrap"
mkdir -p "$1/etc/dpkg/dpkg.cfg.d"
echo force-unsafe-io >"$1/etc/dpkg/dpkg.cfg.d/unsafe-io"'

# Only once the essential packages are in: filtering those takes mmdebstrap a third of its whole time.
export SKIP_DOCS='
cd "$1"
printf "path-%s\n" "exclude=/usr/share/doc/*" "include=/usr/share/doc/*/copyright" "exclude=/usr/share/info/*" \
  "exclude=/usr/share/locale/*" "exclude=/usr/share/man/*/*" >etc/dpkg/dpkg.cfg.d/no-docs
find usr/share/doc usr/share/info usr/share/locale usr/share/man -type f ! -name copyright -delete'

export TIDY='
cd "$1"
sed -i "s|://[^/ ]*@|://|" etc/apt/sources.list
rm -rf etc/resolv.conf etc/hostname etc/apt/apt.conf.d/99bootstrap
rm -rf var/lib/apt/lists/* var/cache/apt/archives/*.deb var/log/*.log var/log/apt/*'

if [ "$tool" = mmdebstrap ]; then
  echo "$APT_SOURCES" | mmdebstrap --variant=apt --format=tar --include="$*" \
    --setup-hook='sh -ec "$CONFIGURE" - "$1"' --essential-hook='sh -ec "$SKIP_DOCS" - "$1"' \
    --customize-hook='sh -ec "$TIDY" - "$1"' "$suite" - -
  exit
fi

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
debootstrap --variant=minbase --components="$(echo "$components" | tr ' ' ,)" "$suite" "$root" "$mirror" >&2
echo "$APT_SOURCES" >"$root/etc/apt/sources.list"
sh -ec "$CONFIGURE" - "$root"
sh -ec "$SKIP_DOCS" - "$root"
# debootstrap cannot resolve virtual packages, so the new system's own apt installs ours.
unset TMPDIR
chroot "$root" apt-get update -q >&2
DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get install -q -y --no-install-recommends "$@" >&2
sh -ec "$TIDY" - "$root"
tar --create --numeric-owner --one-file-system --directory "$root" .
