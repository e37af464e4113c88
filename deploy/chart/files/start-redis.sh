# Redis gets the password's hash, so that no list of processes shows the password. It keeps nothing on disk.
set -eu
password=$(tr -d '\r\n' </etc/store/password)
if [ -z "$password" ]; then
	echo "the password of Redis is empty; choose one" >&2
	exit 1
fi
hash=$(printf %s "$password" | sha256sum | cut -c 1-64)
exec redis-server --save '' --appendonly no --user default on "#$hash" '~drover:*' +@all -@admin
