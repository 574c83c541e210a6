# shellcheck shell=bash
# How the scripts here install what they need.

if ! command -v cargo >/dev/null; then
    echo "cargo is missing; install Rust from https://rustup.rs" >&2
    exit 1
fi

as_root=()
[[ $EUID == 0 ]] || as_root=(sudo)
install_package() {
    "${as_root[@]}" apt-get update -qq &&
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$@"
}

# Debian starts a service as it installs it, unless a policy forbids that. The scripts start their own servers.
install_server() (
    policy=/usr/sbin/policy-rc.d
    if [[ ! -e $policy ]]; then
        trap '"${as_root[@]}" rm -f "$policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' | "${as_root[@]}" install -m 755 /dev/stdin "$policy" || exit
    fi
    install_package --no-install-recommends "$1" || exit
    "${as_root[@]}" systemctl disable --quiet "$2.service" 2>/dev/null
)
