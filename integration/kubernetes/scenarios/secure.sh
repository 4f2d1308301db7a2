# TLS, SASL, mutual TLS inside, and table workers apart. Then Secrets are
# replaced, and everything starts cold with etcd more than a minute late.

new_key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)

# issue SECRET NAMES makes a new CA, and a certificate from it.
issue() {
  local dir=$work/$1
  mkdir -p "$dir"
  openssl req -x509 "${new_key[@]}" -subj "/CN=$1 CA" -keyout "$dir/ca.key" -out "$dir/ca.crt" 2>/dev/null
  openssl req -x509 "${new_key[@]}" -subj "/CN=$1" -keyout "$dir/tls.key" -out "$dir/tls.crt" -CA "$dir/ca.crt" -CAkey "$dir/ca.key" \
    -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth -addext "subjectAltName=$2" 2>/dev/null
  secret "$1" --from-file "$dir/ca.crt" --from-file "$dir/tls.crt" --from-file "$dir/tls.key"
}

new_client_secrets() {
  issue tls "DNS:tarn.$domain,DNS:*.tarn-broker.$domain,IP:$node"
  openssl rand -hex 16 >"$work/password"
  secret auth --from-file "$work/password"
}

outside() { "${clients[@]}" login "$node:$port" "$work/tls/ca.crt" "$work/password" "$@"; }

new_client_secrets
issue internal "DNS:*.tarn-wal.$domain,DNS:*.tarn-etcd.$domain,DNS:tarn-etcd-client.$domain"
step "helm install"
deploy "${bucket[@]}" "${external[@]}" --set bucket.credentialsFileKey=credentials,tableWorkers.replicas=1 \
  --set auth.existingSecret=auth,tls.existingSecret=tls,internalTLS.existingSecret=internal
step "helm test"
helm_test
[[ $(k exec tarn-wal-0 -- tarn wal status | grep -c ' up$') == 3 ]] || fail "tarn wal status does not show three nodes up"

step "a client outside gets in with the password, and only with it"
outside 0 100
echo wrong >"$work/wrong"
if "${clients[@]}" login "$node:$port" "$work/tls/ca.crt" "$work/wrong" 100 101 >"$work/refusal" 2>&1; then fail "a wrong password was taken"; fi
grep -qi authentication "$work/refusal" || fail "not refused for the password: $(<"$work/refusal")"

step "replace the certificate and the password"
new_client_secrets
# A change to a pod makes the kubelet look at its Secrets now, and not in a minute.
k annotate pods --all secrets=second >/dev/null
eventually outside 100 100
outside 100 200
require_no_restarts

step "start cold, with etcd late"
k scale statefulset tarn-etcd --replicas 0 >/dev/null
k delete pods --selector 'app.kubernetes.io/component in (broker, wal, tables)' --grace-period 1 >/dev/null
sleep 75
k scale statefulset tarn-etcd --replicas 3 >/dev/null
settle
k rollout status deployment/tarn-tables --timeout 2m >/dev/null
require_no_restarts
outside 200 300
helm_test
