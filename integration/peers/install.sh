#!/usr/bin/env bash
# Usage: install.sh DESTINATION PEER...
#
# Installs outside programs. A peer is a folder beside this script, and its
# manifests say how it gets into DESTINATION/PEER:
#
#   pom.xml           Maven       lib/*.jar
#   requirements.txt  pip         a virtual environment: bin/python
#   package.json      npm         node_modules/
#   conda.txt         micromamba  bin/
#   debian.txt        apt-get     usr/bin/ (without apt-get, they must be on PATH)
#
# A peer is installed again only when one of its manifests has changed.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
destination=$(cd "$1" && pwd)
shift

need() {
  command -v "$1" >/dev/null || {
    echo "install.sh: the peer '$peer' needs $1 on PATH" >&2
    exit 1
  }
}

# unpack_debian needs no root, because it keeps package lists of its own.
unpack_debian() {
  mkdir -p apt/partial
  local apt=(apt-get -qq -o "Dir::State::Lists=$PWD/apt" -o "Dir::Cache=$PWD/apt" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  xargs "${apt[@]}" download <"$1"
  for package in *.deb; do dpkg-deb --extract "$package" .; done
  rm -r apt ./*.deb
}

install_manifest() {
  local manifest=$1 into=$2
  case $(basename "$manifest") in
  conda.txt)
    need micromamba
    micromamba create --quiet --yes --prefix "$into" --channel conda-forge --file "$manifest"
    ;;
  debian.txt)
    mkdir -p "$into"
    if command -v apt-get >/dev/null; then
      (cd "$into" && unpack_debian "$manifest")
    else
      while read -r program; do need "$program"; done <"$manifest"
    fi
    ;;
  pom.xml)
    need mvn
    MAVEN_OPTS="-XX:TieredStopAtLevel=1 ${MAVEN_OPTS:-}" mvn --batch-mode --quiet --file "$manifest" \
      org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
      -DincludeScope=runtime -DoutputDirectory="$into/lib"
    ;;
  requirements.txt)
    need python3
    python3 -m venv "$into"
    "$into/bin/pip" install --quiet --disable-pip-version-check --no-compile --requirement "$manifest"
    ;;
  package.json)
    need npm
    mkdir -p "$into"
    cp "$manifest" "$into"
    npm install --prefix "$into" --silent --no-audit --no-fund --ignore-scripts
    ;;
  esac
}

for peer in "$@"; do
  manifests=()
  for name in conda.txt debian.txt pom.xml requirements.txt package.json; do
    if [[ -f $here/$peer/$name ]]; then manifests+=("$here/$peer/$name"); fi
  done
  if ((${#manifests[@]} == 0)); then
    echo "install.sh: $here/$peer holds no manifest" >&2
    exit 1
  fi

  into=$destination/$peer
  stamp=$(cat "${manifests[@]}" | cksum)
  if [[ $(cat "$into/.installed" 2>/dev/null) == "$stamp" ]]; then continue; fi

  echo "installing $peer"
  rm -rf "$into"
  for manifest in "${manifests[@]}"; do install_manifest "$manifest" "$into"; done
  echo "$stamp" >"$into/.installed"
done
