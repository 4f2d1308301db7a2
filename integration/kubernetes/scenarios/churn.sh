# Everything is scaled, upgraded and deleted under Kafka producers and consumers.
# No send may fail, and the consumer, the topic and the table must have every record.

step "helm install"
deploy "${bucket[@]}" "${external[@]}" --set auth.disabled=true
step "helm test"
helm_test

# Clients of the node ports; and of the Service too, where this machine resolves its name.
declare -A loads
start_load() {
  "${clients[@]}" load "$2" "$1" "$work" &
  loads[$1]=$!
}
start_load outside "$node:$port"
if names_resolve_here; then start_load inside "tarn.$domain:9092"; fi

consumed() { cat "$work/$1.consumed" 2>/dev/null || echo 0; }
consumed_more_than() { ! kill -0 "${loads[$1]}" || (($(consumed "$1") > $2)); }
flowing() {
  for topic in "${!loads[@]}"; do
    eventually consumed_more_than "$topic" $(($(consumed "$topic") + 200))
    kill -0 "${loads[$topic]}" || fail "the $topic clients have ended"
  done
  require_no_restarts
}
server_logs() { k logs --selector 'app.kubernetes.io/component in (broker, wal, etcd)' --tail -1 --max-log-requests 10 | sort; }
quiet() {
  server_logs >"$work/logs"
  sleep 10
  server_logs | diff "$work/logs" -
}

flowing
step "logs are JSON, and quiet under load"
eventually quiet
if grep -v '^{.*}$' "$work/logs"; then fail "these lines are not JSON"; fi

scale() {
  step "scale brokers to $1"
  deploy --set "broker.replicas=$1"
  flowing
}

upgrade_everything() {
  step "upgrade everything"
  k get pods --selector apps.kubernetes.io/pod-index --output custom-columns=:metadata.uid --no-headers >"$work/old-pods"
  deploy --set-string "broker.podAnnotations.run=$1,wal.podAnnotations.run=$1,etcd.podAnnotations.run=$1"
  if k get pods --output custom-columns=:metadata.uid | grep -f "$work/old-pods"; then fail "these pods were not replaced"; fi
  flowing
}

scale 4
scale 1
upgrade_everything 2
scale 2
upgrade_everything 3

for pod in tarn-wal-0 tarn-etcd-0; do
  step "delete $pod"
  replace $pod
  flowing
done

step "delete a WAL pod and an etcd pod with their volumes"
k delete persistentvolumeclaim data-tarn-wal-1 data-tarn-etcd-1 --wait=false >/dev/null
replace tarn-wal-1
replace tarn-etcd-1
flowing

step "stop the clients, and read the tables with pyiceberg"
touch "$work/stop"
reach_service
for topic in "${!loads[@]}"; do
  wait "${loads[$topic]}" || fail "the $topic clients"
  eventually "${clients[@]}" table "$url/iceberg" "tarn.$topic" "$(consumed "$topic")"
done
helm_test
