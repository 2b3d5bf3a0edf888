# Starts an empty PostgreSQL server, and returns once it takes connections.
#
#   start_postgresql.sh PORT USER PASSWORD DATABASE trust|password
set -eu
port=$1 user=$2 password=$3 database=$4 method=$5
if [ "$(id -u)" = 0 ]; then
  echo "PostgreSQL refuses to run as root, which tenants are under rootless Docker and Docker Desktop for Linux:" \
    "point DOCKER_HOST at an ordinary Docker engine"
  exit 1
fi
# Debian keeps these programs off PATH.
for folder in /usr/lib/postgresql/*/bin; do
  [ ! -x "$folder/initdb" ] || newest=$folder
done
PATH=$PATH:${newest-/usr/bin}
unset "${!PG@}"
data=${TMPDIR:-/tmp}/.services/postgresql
rm -rf "$data"
mkdir -p "$data"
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
