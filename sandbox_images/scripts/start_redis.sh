# Starts an empty Redis server, and returns once it takes connections.
#
#   start_redis.sh PORT USER PASSWORD
#
# USER and PASSWORD may be empty.
set -eu
port=$1 user=$2 password=$3
data=${TMPDIR:-/tmp}/.services/redis
rm -rf "$data"
mkdir -p "$data"
options=(--bind 127.0.0.1 --port "$port" --dir "$data" --save "")
[ -z "$password" ] || options+=(--requirepass "$password")
if [ -n "$user" ] && [ "$user" != default ]; then
  secret=${password:+>$password}
  options+=(--user "$user" on "${secret:-nopass}" "~*" "&*" +@all)
fi
redis-server "${options[@]}" >"$data/log" 2>&1 </dev/null &
until (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do
  [ -n "$(jobs -r)" ] || { cat "$data/log"; exit 1; }
  sleep 0.01
done
