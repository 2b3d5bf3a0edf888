# Starts an empty PostgreSQL server, and returns once it takes connections.
#
#   start_postgresql.sh PORT USER PASSWORD DATABASE trust|password
set -eu
port=$1 user=$2 password=$3 database=$4 method=$5
# Debian keeps these programs off PATH.
for folder in /usr/lib/postgresql/*/bin; do
  [ ! -x "$folder/initdb" ] || newest=$folder
done
PATH=$PATH:${newest-/usr/bin}
unset "${!PG@}"
data=${TMPDIR:-/tmp}/.services/postgresql
rm -rf "$data"
mkdir -p "$data/data"
if [ "$(id -u)" = 0 ]; then
  if ! command -v fakeroot >/dev/null; then
    echo "PostgreSQL refuses to run as root, which tenants are under rootless Docker and Docker Desktop for Linux:" \
      "add fakeroot to the job's \`packages\`, and the server will take itself for another user"
    exit 1
  fi
  # fakeroot's helper lasts only as long as its command, so this one never ends.
  session='echo "$FAKEROOTKEY $LD_PRELOAD $LD_LIBRARY_PATH"; exec sleep infinity'
  read -r FAKEROOTKEY LD_PRELOAD LD_LIBRARY_PATH < <(exec fakeroot bash -c "$session" 2>/dev/null)
  export FAKEROOTKEY LD_PRELOAD LD_LIBRARY_PATH FAKEROOTUID=65534 FAKEROOTEUID=65534 FAKEROOTDONTTRYCHOWN=1
  chown 65534 "$data/data"
fi
initdb --pgdata "$data/data" --no-sync --encoding UTF8 --locale C.UTF-8 --username "$user" \
  --auth-local trust --auth-host "$method" --pwfile <(printf '%s\n' "$password") >/dev/null
# The data goes with the container, so none of it needs to reach the disk.
cat >>"$data/data/postgresql.conf" <<END
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = '/tmp'
fsync = off
synchronous_commit = off
full_page_writes = off
max_wal_size = 128MB
END
pg_ctl --pgdata "$data/data" --log "$data/log" --wait --silent start || { cat "$data/log"; exit 1; }
case $database in
postgres | template[01]) ;;
*) createdb --host /tmp --port "$port" --username "$user" -- "$database" ;;
esac
