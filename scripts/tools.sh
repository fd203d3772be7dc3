# shellcheck shell=bash
# Installs pinned programs from conda-forge, once, into a cache outside the checkout.
# Sourced by the demo, test, soak and benchmark scripts.

export TFWATCH_TOOLS="${TFWATCH_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/tfwatch-tools}"

# need PROGRAM ADVICE: stops with the advice if the program is missing.
need() {
  command -v "$1" >/dev/null || { echo "$1 is not installed. $2" >&2; exit 1; }
}

# install_set NAME PACKAGE...: makes $TFWATCH_TOOLS/NAME hold exactly these packages.
install_set() {
  local prefix="$TFWATCH_TOOLS/$1"
  shift
  [ "$(cat "$prefix/.pins" 2>/dev/null)" != "$*" ] || return 0
  need micromamba "It fetches the pinned Terraform builds: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  echo "Installing $* into $prefix" >&2
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
  echo "$*" >"$prefix/.pins"
}

install_terraform() {
  install_set terraform terraform=1.15.5
}

install_terragrunt() {
  install_set terragrunt terragrunt=1.0.6
}

install_providers() {
  install_set providers terraform-provider-{aws=6.46.0,google=7.33.0,azurerm=4.74.0,kubernetes=3.1.0} \
    terraform-provider-{random=3.9.0,time=0.14.0,external=2.4.0,http=3.6.0,github=5.45.0}
}

install_all() {
  install_terraform
  install_providers
  install_set terraform-1.5 terraform=1.5.7
  install_set terraform-0.13 terraform=0.13.7
  install_set tofu opentofu=1.11.5
  install_terragrunt
  install_set terragrunt-0.67 terragrunt=0.67.16
  install_set waiting-providers terraform-provider-{helm=3.1.2,postgresql=1.26.0,vault=5.9.0}
  install_set mise mise=2026.4.3
  install_set aws awscli=2.34.24
  install_set faketime libfaketime=0.9.8
}

# install_debian PATH=PACKAGE...: installs each package whose program is missing.
install_debian() {
  local pair missing=()
  for pair; do
    command -v "${pair%%=*}" >/dev/null || missing+=("${pair#*=}")
  done
  [ "${#missing[@]}" -gt 0 ] || return 0
  if [ "$(id -u)" != 0 ]; then
    echo "Install these packages first: ${missing[*]}" >&2
    exit 1
  fi
  need apt-get "Install these with your own package manager: ${missing[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}
