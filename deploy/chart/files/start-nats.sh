# NATS reads a variable as a piece of its configuration, hence the inner quotes.
set -eu
password=$(tr -d '\r\n' </etc/store/password)
case $password in
'' | *\'*)
	echo "the password of NATS is empty or holds an apostrophe; choose another" >&2
	exit 1
	;;
esac
# A route's password is part of a URL, where a hash needs no escaping.
route_password=$(printf %s "$password" | sha256sum | cut -c 1-64)
routes=
for peer in $PEERS; do
	routes="$routes'nats://route:$route_password@$peer:6222',"
done
export PASSWORD="'$password'" ROUTE_PASSWORD="'$route_password'" ROUTES="[${routes%,}]" SERVER_NAME="'$POD_NAME'"
exec nats-server --config /etc/store/nats.conf
