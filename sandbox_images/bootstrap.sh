#!/bin/sh
# Writes a root file system to stdout, as a tar archive, with no image registry.
#
#   bootstrap.sh mmdebstrap|debootstrap FOLDER PACKAGE...
#
# FOLDER holds sources.list, whose first line is the main archive, and apt.conf, which says how this host
# reaches it. Neither apt.conf nor anything else that describes this host may stay in the result.
set -eu
umask 022
tool=$1 folder=$2
shift 2
read -r _ mirror suite components <"$folder/sources.list"

cat >"$folder/dpkg.cfg" <<'END'
force-unsafe-io
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-exclude=/usr/share/info/*
path-exclude=/usr/share/locale/*
path-exclude=/usr/share/man/*
path-include=/usr/share/man/man[1-9]
END

tidy='cd "$1" && rm -f etc/resolv.conf etc/hostname etc/apt/apt.conf.d/99*bootstrap etc/apt/apt.conf.d/99mmdebstrap &&
  sed -i "s|://[^/ ]*@|://|" etc/apt/sources.list && rm -rf var/lib/apt/lists/* var/cache/apt/archives/*.deb var/log/*.log'

if [ "$tool" = mmdebstrap ]; then
  exec mmdebstrap --variant=apt --format=tar --include="$*" --aptopt="$folder/apt.conf" \
    --dpkgopt="$folder/dpkg.cfg" --customize-hook="$tidy" "$suite" - - <"$folder/sources.list"
fi

# debootstrap cannot resolve virtual packages, so the new system's own apt installs ours.
root=$folder/root
debootstrap --variant=minbase --components="$(echo "$components" | tr ' ' ,)" "$suite" "$root" "$mirror" >&2
cp "$folder/sources.list" "$root/etc/apt/sources.list"
cp "$folder/apt.conf" "$root/etc/apt/apt.conf.d/99bootstrap"
cp "$folder/dpkg.cfg" "$root/etc/dpkg/dpkg.cfg.d/99bootstrap"
chroot "$root" apt-get update -q >&2
DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get install -q -y --no-install-recommends "$@" >&2
sh -c "$tidy" tidy "$root"
tar --create --numeric-owner --one-file-system --directory "$root" .
