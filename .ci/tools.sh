# shellcheck shell=bash
# The programs that the tests and linters need, beside Rust itself.

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_tools() {
  local packages=(mmdebstrap shellcheck chromium redis-server python3-venv openssh-client) missing=() package
  command -v dockerd >/dev/null || packages+=(docker.io)
  for package in "${packages[@]}"; do
    dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  if ((${#missing[@]})); then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
  fi
}
