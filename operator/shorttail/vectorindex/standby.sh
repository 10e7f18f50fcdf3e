# Runs a streaming replica of the PostgreSQL at $PGHOST, seeding it first if need be.
set -eu
shared=/run/shorttail

rm -f "$shared/restart"
if [ -e "$shared/behind" ]; then mv "$shared/behind" "$shared/reseeding"; fi
if [ ! -e "$PGDATA/PG_VERSION" ] || [ -e "$shared/reseeding" ]; then
  echo "Seeding from $PGHOST"
  rm -rf "$PGDATA.new"
  pg_basebackup --pgdata="$PGDATA.new" --checkpoint=fast --no-password
  touch "$PGDATA.new/standby.signal"
  # An earlier copy goes only once its successor is whole.
  if [ -e "$PGDATA" ]; then mv "$PGDATA" "$PGDATA.old"; fi
  mv "$PGDATA.new" "$PGDATA"
  rm -f "$shared/reseeding"
fi
rm -rf "$PGDATA.old"
chmod 700 "$PGDATA"
cd "$PGDATA"
touch postgresql.conf pg_ident.conf
# Left by another container, in which the same process number meant something else.
rm -f postmaster.pid

# The primary's rules for clients, and a way in for the sidecar.
echo "local all all trust" > "$shared/hba.conf"
cat pg_hba.conf >> "$shared/hba.conf" || echo "host all all all scram-sha-256" >> "$shared/hba.conf"

# A standby refuses to start with lower limits than its primary's.
limits=$(LC_ALL=C pg_controldata | sed -nE 's/_xacts/_transactions/; s/_xact/_transaction/
  s/^(max_[a-z_]+) setting: +([0-9]+)$/--\1=\2/p')
if [ -e "$shared/limits" ]; then limits=$(cat "$shared/limits"); fi

# The slot is temporary: when this replica goes, the primary keeps no log for it.
exec postgres --listen-addresses='*' --port="$REPLICA_PORT" --hot-standby=on \
  --hba-file="$shared/hba.conf" --unix-socket-directories="$shared" --archive-mode=off \
  --primary-conninfo="application_name=shorttail-$SHORTTAIL_REGION" --primary-slot-name= \
  --wal-receiver-create-temp-slot=on "$@" $limits
