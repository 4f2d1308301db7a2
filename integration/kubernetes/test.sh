#!/usr/bin/env bash
# Usage: test.sh SCENARIO [HELM-FLAG...]
#
# Installs the chart into a new namespace of the cluster that kubectl points at,
# runs one of the scenarios beside this script, and deletes the namespace.
# It needs helm, kubectl, openssl, Python, volumes of the default storage class,
# a way from this machine to the first node's internal address, and:
#
#   IMAGE        Tarn's image, as REPOSITORY:TAG, where the nodes find it
#   BUCKET       s3://NAME, which must exist; each run writes under a prefix of its own
#   S3_ENDPOINT  its service, as pods and this machine both reach it
#   AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY
#
# CHART names another chart than the working tree's, such as a packaged one.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
scenario=${1:-}
[[ -f $here/scenarios/$scenario.sh ]] || {
  echo "usage: $0 churn|secure|evaluation [HELM-FLAG...]" >&2
  exit 2
}
shift
: "${IMAGE:?}" "${BUCKET:?}" "${S3_ENDPOINT:?}" "${AWS_ACCESS_KEY_ID:?}" "${AWS_SECRET_ACCESS_KEY:?}"
export AWS_EC2_METADATA_DISABLED=true

chart=${CHART:-$here/../../charts/tarn}
peers=${TARN_PEERS:-$here/../../.peers}
"$here/../peers/install.sh" "$peers" python
clients=("$peers/python/bin/python" "$here/clients.py")
namespace=tarn-$scenario-$(openssl rand -hex 3)
domain=$namespace.svc.cluster.local
work=$(mktemp -d)
flags=(--values "$here/values.yaml" --set-string "image.repository=${IMAGE%:*},image.tag=${IMAGE##*:}" "$@")
bucket=(--set "bucket.url=${BUCKET%/}/$namespace,bucket.endpoint=$S3_ENDPOINT,bucket.existingSecret=bucket")
node=$(kubectl get nodes --output jsonpath='{.items[0].status.addresses[?(@.type=="InternalIP")].address}')
port=$((30000 + RANDOM % 250 * 10))
external=(--set "external.enabled=true,external.type=NodePort,external.host=$node,external.firstNodePort=$port")

k() { kubectl --namespace "$namespace" "$@"; }
step() { printf '%4ds %s\n' "$SECONDS" "$*"; }
fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# eventually COMMAND... repeats it for up to four minutes.
eventually() {
  local deadline=$((SECONDS + 240))
  until "$@" >"$work/last" 2>&1; do
    ((SECONDS < deadline)) || fail "$*: $(tail -n 5 "$work/last")"
    sleep 1
  done
}

# secret NAME KUBECTL-FLAG... makes a Secret, or replaces it.
secret() { k create secret generic "$@" --dry-run=client --output yaml | k apply --filename - >/dev/null; }

# deploy HELM-FLAG... installs or upgrades, and keeps the flags for the next time.
deploy() {
  flags+=("$@")
  helm --namespace "$namespace" upgrade --install tarn "$chart" "${flags[@]}" --wait --timeout 5m >"$work/notes"
  settle
}

settled() {
  k get statefulsets --output go-template='{{range .items}}{{$n := .spec.replicas}}{{with .status}}
    {{- if not (and (eq .replicas $n) (eq (or .readyReplicas 0) $n) (eq (or .updatedReplicas 0) $n))}}unsettled{{end}}{{end}}{{end}}' >"$work/sets"
  k get pods --output jsonpath='{.items[*].metadata.deletionTimestamp}' >>"$work/sets"
  [[ ! -s $work/sets ]]
}
settle() { eventually settled; }

helm_test() { helm --namespace "$namespace" test tarn --timeout 4m >/dev/null; }

# replace POD deletes a pod, and waits until its successor is ready.
replace() {
  k delete pod "$1" >/dev/null
  eventually k wait --for condition=Ready "pod/$1" --timeout 1s
}

require_no_restarts() {
  [[ $(k get pods --output jsonpath='{.items[*].status.containerStatuses[*].restartCount}') != *[1-9]* ]] || fail "a container has restarted"
}

names_resolve_here() { getent hosts "tarn.$domain" >/dev/null 2>&1; }

# reach_service sets $url to the Service's HTTP port: by its name if that resolves here, or else forwarded.
reach_service() {
  url=http://tarn.$domain:8081
  if names_resolve_here; then return; fi
  kubectl --namespace "$namespace" port-forward service/tarn :8081 >"$work/forward" &
  eventually grep -q 127.0.0.1 "$work/forward"
  url=http://$(grep -o -m 1 '127.0.0.1:[0-9]*' "$work/forward")
}

finish() {
  local status=$?
  set +e
  if ((status != 0)); then
    k get pods
    k get events --field-selector type=Warning | tail -n 20
    for pod in $(k get pods --output name); do k logs "$pod" --all-containers --prefix --ignore-errors --tail 15; done
  fi
  jobs -p | xargs kill 2>/dev/null
  kubectl delete namespace "$namespace" --wait=false >/dev/null
  rm -r "$work"
  exit "$status"
}

kubectl create namespace "$namespace" >/dev/null
trap finish EXIT
kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce=restricted >/dev/null
printf '[default]\naws_access_key_id = %s\naws_secret_access_key = %s\n' "$AWS_ACCESS_KEY_ID" "$AWS_SECRET_ACCESS_KEY" >"$work/credentials"
secret bucket --from-file "$work/credentials" \
  --from-file AWS_ACCESS_KEY_ID=<(printf %s "$AWS_ACCESS_KEY_ID") --from-file AWS_SECRET_ACCESS_KEY=<(printf %s "$AWS_SECRET_ACCESS_KEY")

# shellcheck source=/dev/null
source "$here/scenarios/$scenario.sh"
step "$scenario passed"
