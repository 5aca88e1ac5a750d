#!/usr/bin/env bash
# Builds a Debian package and a tar archive of each variant into target/dist. Needs dpkg-dev.
#
#   packaging/build.sh                      both variants
#   packaging/build.sh porpoise             only the one that needs no FoundationDB client
#
# BINARY names a build to package in place of a new one, and DIST another folder for the results.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

dist=$(realpath --canonicalize-missing "${DIST:-target/dist}")
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
architecture=$(dpkg --print-architecture)
maintainer=${MAINTAINER:-Porpoise <root@localhost>}

# Fills a folder with what belongs under /usr and /etc.
stage() {
  local package=$1 binary=$2 root=$3
  local share=$root/usr/share
  install -D --strip "$binary" "$root/usr/bin/porpoise"
  install -D -m 644 -t "$root/lib/systemd/system" packaging/systemd/*.service
  install -D -m 644 packaging/sysusers.conf "$root/usr/lib/sysusers.d/porpoise.conf"
  install -D -m 644 packaging/tmpfiles.conf "$root/usr/lib/tmpfiles.d/porpoise.conf"
  install -D -m 644 packaging/upgraded.conf "$share/porpoise/upgraded.conf"
  install -D -m 600 packaging/porpoise.env "$root/etc/porpoise/porpoise.env"
  install -D -m 644 LICENSE "$share/doc/$package/copyright"
  cp -r --no-preserve=mode README.md docs "$share/doc/$package"
  cp -r examples "$share/doc/$package"

  "$binary" man "$share/man/man1"
  gzip -9n "$share"/man/man1/*
  "$binary" completions bash | install -D -m 644 /dev/stdin "$share/bash-completion/completions/porpoise"
  "$binary" completions zsh | install -D -m 644 /dev/stdin "$share/zsh/vendor-completions/_porpoise"
  "$binary" completions fish | install -D -m 644 /dev/stdin "$share/fish/vendor_completions.d/porpoise.fish"
}

# The packages of the shared libraries that a binary needs.
libraries() {
  mkdir -p "$scratch/debian"
  touch "$scratch/debian/control"
  (cd "$scratch" && dpkg-shlibdeps -O --ignore-missing-info --warnings=0 "$1") | sed 's/^shlibs:Depends=//'
}

debian() {
  local package=$1 version=$2 root=$3 depends relations
  depends="$(libraries "$root/usr/bin/porpoise"), ca-certificates, systemd"
  relations=$'Conflicts: porpoise-fdb\nReplaces: porpoise-fdb'
  if [ "$package" = porpoise-fdb ]; then
    depends+=", foundationdb-clients (>= 7.1)"
    relations=$'Conflicts: porpoise\nReplaces: porpoise\nProvides: porpoise'
  fi
  for script in postinst prerm postrm; do
    install -D "packaging/debian/$script.sh" "$root/DEBIAN/$script"
  done
  echo /etc/porpoise/porpoise.env > "$root/DEBIAN/conffiles"
  (cd "$root" && find lib usr -type f -exec md5sum {} +) > "$root/DEBIAN/md5sums"
  cat > "$root/DEBIAN/control" << END
Package: $package
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: $depends
Suggests: python3, python3-venv
$relations
Section: admin
Priority: optional
Description: workflow scheduler
 Porpoise runs graphs of tasks by schedule, webhook or request. It keeps every
 run that it has acknowledged, and says why a task waits.
END
  dpkg-deb --root-owner-group --build "$root" "$dist/${package}_${version}_$architecture.deb"
}

[ $# -gt 0 ] || set -- porpoise porpoise-fdb
mkdir -p "$dist"
for package in "$@"; do
  case $package in
    porpoise) features= ;;
    porpoise-fdb) features=fdb ;;
    *) echo "usage: $0 [porpoise] [porpoise-fdb]" >&2 && exit 2 ;;
  esac
  if [ -z "${BINARY:-}" ] && ! cargo build --release --locked --package porpoise --features "$features"; then
    [ -z "$features" ] || echo "porpoise-fdb needs libclang and FoundationDB's client package" >&2
    exit 1
  fi
  binary=${BINARY:-${CARGO_TARGET_DIR:-target}/release/porpoise}
  version=$("$binary" --version | cut -d' ' -f2)
  name=$package-$version-linux-$architecture
  stage "$package" "$binary" "$scratch/$name"
  tar --create --gzip --sort=name --owner=0 --group=0 --file "$dist/$name.tar.gz" --directory "$scratch" "$name"
  debian "$package" "$version" "$scratch/$name"
done
