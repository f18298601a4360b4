# The .deb and the .rpm, for nFPM. scripts/pack gathers the files that this names.
name: nativehook
arch: ${ARCH}
version: ${VERSION}
section: devel
priority: optional
maintainer: The nativehook project
license: Apache-2.0
description: |
  Native heap profiler for Linux and OpenHarmony
  It says what leaks, what holds the peak and what grows, with exact numbers and
  your own line of code. It also records an app on a device, through hdc.
contents:
  - {src: program, dst: /usr/bin/nativehook}
  - {src: others, dst: /usr/lib/nativehook, type: tree}
  - {src: /usr/bin/nativehook, dst: "/usr/lib/nativehook/nativehook-linux-${ARCH}", type: symlink, expand: true}
  - {src: nativehook.h, dst: /usr/include/nativehook.h}
  - {src: nativehook.service, dst: /usr/lib/systemd/system/nativehook.service}
  - {src: man/*, dst: /usr/share/man/man1}
  - {src: completion.bash, dst: /usr/share/bash-completion/completions/nativehook}
  - {src: completion.fish, dst: /usr/share/fish/vendor_completions.d/nativehook.fish}
  - {src: completion.zsh, dst: /usr/share/zsh/vendor-completions/_nativehook, packager: deb}
  - {src: completion.zsh, dst: /usr/share/zsh/site-functions/_nativehook, packager: rpm}
  - {src: docs, dst: /usr/share/doc/nativehook/docs, type: tree}
  - {src: "*.md", dst: /usr/share/doc/nativehook}
  - {src: LICENSE, dst: /usr/share/doc/nativehook/copyright, packager: deb}
  - {src: LICENSE, dst: /usr/share/licenses/nativehook/LICENSE, packager: rpm}
rpm:
  buildhost: localhost
