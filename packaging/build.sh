#!/usr/bin/env bash
# Packs a built binary as a release archive and a .deb, for this machine's architecture.
#
# Usage: packaging/build.sh BINARY OUT_DIR
set -euo pipefail
umask 022

if (($# != 2)) || [[ ! -x $1 ]]; then
  echo "usage: $0 BINARY OUT_DIR, after cargo build --release --locked -p runner" >&2
  exit 2
fi
binary=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
cd "$(dirname "$0")/.."

version=$("$binary" --version | cut -d' ' -f2)
# One binary and one commit always give the same files.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# The licences of the crates in the binary ask that their notices go with it.
third_party_notices() {
  local name version licence file
  cargo tree --locked --package runner --package runner-guest --edges normal,no-proc-macro --prefix none \
    --no-dedupe --format '{p} {l}' | grep -v -e '^runner' -e '^$' | LC_ALL=C sort -u |
    while read -r name version licence; do
      printf '\n======== %s %s: %s\n' "$name" "$version" "$licence"
      for file in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${version#v}"/{LICEN,COPY,NOTICE}*; do
        if [[ -f $file ]]; then printf '\n' && cat "$file"; fi
      done
    done
}

# The same tree serves under /usr, /usr/local and ~/.local.
lay_out() {
  local share=$1/share
  install -D "$binary" "$1/bin/runner"
  mkdir -p "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,doc/runner}
  "$binary" completions bash >"$share/bash-completion/completions/runner"
  "$binary" completions zsh >"$share/zsh/site-functions/_runner"
  "$binary" completions fish >"$share/fish/vendor_completions.d/runner.fish"
  "$binary" man --out "$share/man/man1"
  gzip -9n "$share"/man/man1/*.1
  cp -r --no-preserve=mode ./*.md LICENSE docs "$share/doc/runner"
  # The defaults and examples that the manual links to.
  cp -r --parents --no-preserve=mode action.yml cases examples images prompts policy/*.toml runner/cli/config.toml \
    runner/remote/src/model/prices.toml "$share/doc/runner"
  third_party_notices >"$share/doc/runner/THIRD-PARTY"
}

make_archive() {
  tar --directory "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
    --create "$1" | gzip -n >"$out/$1.tar.gz"
}

make_deb() {
  local root=$stage/deb glibc
  mkdir -p "$root/DEBIAN"
  mv "$stage/$1" "$root/usr"
  mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
  cp "$root"/usr/share/doc/runner/{LICENSE,copyright}
  glibc=$(objdump --private-headers "$binary" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -n 1)
  cat >"$root/DEBIAN/control" <<CONTROL
Package: runner
Version: ${version/-/\~}
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEB_MAINTAINER:-The runner project <runner@example.invalid>}
Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f1)
Depends: libc6 (>= $glibc), libgcc-s1, git (>= 1:2.32), ca-certificates
Suggests: gh
Section: devel
Priority: optional
Description: turns a bug report into a proved patch
 Triages, fixes, reviews and proves a GitHub issue, with every command
 in a sandbox, and opens a draft pull request.
CONTROL
  dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/$2" >/dev/null
}

name=runner-$version-$(uname -m)-linux
deb=runner_${version}_$(dpkg --print-architecture).deb
lay_out "$stage/$name"
make_archive "$name"
make_deb "$name" "$deb"
(cd "$out" && sha256sum "$name.tar.gz" "$deb" | tee "$name.sha256")
