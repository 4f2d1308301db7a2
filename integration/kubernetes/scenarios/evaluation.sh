# The evaluation pod needs no bucket and no Secret, and keeps its records when it is replaced.

step "helm install"
deploy --set evaluation.enabled=true
step "helm test"
helm_test

step "replace the pod"
tarn() { k exec tarn-dev-0 -- tarn "$@"; }
tarn topic create kept
tarn topic produce kept hello
replace tarn-dev-0
[[ $(tarn topic consume kept) == hello ]] || fail "the record is gone"

step "the demo runs, and a forwarded port is enough for a Kafka client"
kubectl --namespace "$namespace" port-forward tarn-dev-0 9093 >"$work/forward" &
eventually grep -q Forwarding "$work/forward"
"${clients[@]}" peek localhost:9093 orders
require_no_restarts
