#!/usr/bin/env bash
# Lays out all that a container image holds: scripts/image-files.sh PROGRAM /ABSOLUTE/DIR
set -euo pipefail
cd "$(dirname "$0")/.."
program=$1 out=$2

mkdir -p "$out"/fixed/etc/ssl/certs "$out"/writable/{state,tmp}
cp /etc/ssl/certs/ca-certificates.crt "$out/fixed/etc/ssl/certs/"
# timetzdata puts the time zones in the binary.
CGO_ENABLED=0 GOOS=linux go build -trimpath -tags timetzdata -ldflags='-s -w' -o "$out/fixed/app" "./$program"
