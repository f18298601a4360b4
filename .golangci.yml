version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, forbidigo, misspell, unconvert]
  exclusions:
    presets: [std-error-handling]
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - {pattern: '^testing\.(T|B|F|TB)\.Skip(f|Now)?$', msg: "use testkit.Skip, which fails under CI unless the reason is allowed"}
    # An event moves one way: hook, frames, stats, writer. No stage imports a later one's
    # package or the daemon, and what reads traces does not import what records them.
    depguard:
      rules:
        binaries:
          files: ["**/elf/**", "**/unwind/**", "**/internal/event/**", "**/internal/text/**", "**/internal/linux/**", "**/internal/mapped/**", "!$test"]
          deny:
            - {pkg: nativehook/hook, desc: &basics "this package is below the pipeline"}
            - {pkg: nativehook/internal/frames, desc: *basics}
            - {pkg: nativehook/stats, desc: *basics}
            - {pkg: nativehook/writer, desc: *basics}
            - {pkg: nativehook/daemon, desc: *basics}
            - {pkg: nativehook/configs, desc: *basics}
            - {pkg: nativehook/internal/profile, desc: *basics}
            - {pkg: nativehook/internal/report, desc: *basics}
        hook:
          files: ["**/hook/*.go", "**/hook/client/**", "!$test"]
          deny:
            - {pkg: nativehook/internal/frames, desc: &hook "hook only decodes"}
            - {pkg: nativehook/stats, desc: *hook}
            - {pkg: nativehook/writer, desc: *hook}
            - {pkg: nativehook/daemon, desc: *hook}
        frames:
          files: ["**/internal/frames/**", "!$test"]
          deny:
            - {pkg: nativehook/hook, desc: &frames "frames knows events, and the table of stacks that it fills"}
            - {pkg: nativehook/writer, desc: *frames}
            - {pkg: nativehook/daemon, desc: *frames}
        stats:
          files: ["**/stats/**", "!$test"]
          list-mode: lax
          allow: [nativehook/internal/event, nativehook/internal/stacks, nativehook/internal/tables]
          deny:
            - {pkg: nativehook/, desc: "stats only counts events"}
        writer:
          files: ["**/writer/**", "!$test"]
          deny:
            - {pkg: nativehook/hook, desc: &writer "writer only encodes what it is shown"}
            - {pkg: nativehook/unwind, desc: *writer}
            - {pkg: nativehook/daemon, desc: *writer}
        reading:
          files: ["**/internal/formats/**", "**/internal/profile/**", "**/internal/report/**", "!$test"]
          deny:
            - {pkg: nativehook/hook, desc: &reading "a report is made from files alone"}
            - {pkg: nativehook/writer, desc: *reading}
            - {pkg: nativehook/daemon, desc: *reading}
        portable:
          files:
            - "**/internal/{cli,debuginfod,formats,live,mapped,profile,remote,report,text}/**"
            - "**/{configs,elf,stats,unwind,signature}/*.go"
            - "!**/*_linux.go"
            - "!$test"
          list-mode: lax
          allow: [nativehook/internal/linux/libraries, nativehook/internal/linux/runtimes] # these only know names of files
          deny:
            - {pkg: golang.org/x/sys/unix, desc: &portable "the reading half builds on any system; use a file that ends in _linux.go"}
            - {pkg: nativehook/internal/linux, desc: *portable}
            - {pkg: nativehook/internal/openharmony, desc: *portable}
            - {pkg: nativehook/internal/frames, desc: *portable}
            - {pkg: nativehook/internal/allocators$, desc: *portable}
            - {pkg: nativehook/hook, desc: *portable}
            - {pkg: nativehook/writer, desc: *portable}
            - {pkg: nativehook/daemon, desc: *portable}
        profile:
          files: ["**/internal/formats/**", "**/internal/profile/**", "!$test"]
          deny:
            - {pkg: nativehook/internal/report, desc: "a profile does not know how it is shown"}
        rooms:
          files: ["**/daemon/internal/**", "!$test"]
          deny:
            - {pkg: nativehook/daemon$, desc: "a room does not call back into the sessions"}
formatters:
  enable: [gofmt]
