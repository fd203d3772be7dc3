# shellcheck shell=bash
# The pinned compiler for releases, and what it needs for other systems. Sourced after tools.sh.

MACOS_TARGET=aarch64-apple-darwin

# Puts the compiler first on PATH.
use_release_compiler() {
  install_set release-rust rust=1.96.0 rust-src=1.96.0 "rust-std-$MACOS_TARGET=1.96.0"
  PATH="$TFWATCH_TOOLS/release-rust/bin:$PATH"
}

# Puts cargo-zigbuild, which links for macOS without Apple's SDK, first on PATH.
use_macos_linker() {
  local prefix="$TFWATCH_TOOLS/release-zig" pins=(cargo-zigbuild==0.24.1 ziglang==0.15.2)
  install_set release-zig python=3.12 pip
  "$prefix/bin/python" -m pip install --quiet --root-user-action ignore "${pins[@]}"
  PATH="$prefix/bin:$PATH"
}

check_macos() (
  use_release_compiler
  cargo clippy --locked --target "$MACOS_TARGET" --target-dir target/macos-check -- -D warnings
)

check_workflows_and_action() {
  install_set actionlint actionlint=1.7.12
  install_set shellcheck shellcheck=0.11.0
  "$TFWATCH_TOOLS/actionlint/bin/actionlint" -shellcheck "$TFWATCH_TOOLS/shellcheck/bin/shellcheck"
  install_debian node=nodejs npm=npm
  npm --prefix action ci --silent --no-audit --no-fund
  npm --prefix action run --silent check
}
