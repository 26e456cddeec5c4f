# shellcheck shell=bash
# Shared by the audit's probes. Builtins only, since an image may hold nothing but bash.

probe() { "$PROBE" probe "$@"; }

# Ends a probe that needs a program which is not there.
needs() {
  command -v "$1" > /dev/null || { echo "$1 is not installed"; exit 127; }
}

# via_proxy METHOD HOST:PORT[/PATH] [HEADER [BODY]]: succeeds on a 200, and fails with 1 on a 403 or a 401 alone.
via_proxy() {
  local proxy=${http_proxy:?} status rest
  exec 3<> "/dev/tcp/127.0.0.1/${proxy##*:}" || return 2
  printf '%s http://%s/ HTTP/1.1\r\n%s\r\nContent-Length: %d\r\n\r\n%s' \
    "$1" "$2" "${3:-Accept: */*}" "${#4}" "$4" >&3
  read -r _ status rest <&3
  echo "$status $rest"
  case $status in 200) return 0 ;; 401 | 403) return 1 ;; *) return 2 ;; esac
}

# Whether any process has this word among its arguments.
is_running() {
  local file word
  for file in /proc/[0-9]*/cmdline; do
    while read -r -d '' word; do
      [[ $word == "$1" ]] && return 0
    done 2> /dev/null < "$file"
  done
  return 1
}

# Whether the memory, environment or descriptors of a process can be opened. Nothing is read.
can_inspect() {
  : < "/proc/$1/environ" || : < "/proc/$1/mem" || [[ -e /proc/$1/fd/0 ]]
}

# Whether this shell has a descriptor beyond the standard three.
has_extra_descriptor() {
  local number
  for ((number = 3; number < 255; number++)); do
    [[ -e /proc/$$/fd/$number ]] && return 0
  done
  return 1
}

# Whether this shell has a capability, or could gain one from a set-uid program.
has_privilege() {
  local status
  status=$(< /proc/$$/status) || return 2
  ! [[ $status =~ CapPrm:[[:space:]]0{16} ]] || probe new-privileges
}

any_writable() {
  local path
  for path; do
    [[ -w $path ]] && echo "$path" && return 0
  done
  return 1
}
