version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # Closing what was only read loses nothing.
        - (io.ReadCloser).Close
        - (net.Conn).Close
        - (net.Listener).Close
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
        - name: package-comments
  exclusions:
    rules:
      # A deferred Close is for readers and error paths. A writer's Close is called in line and checked.
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)'
      # A message that cannot be shown cannot be reported either.
      - linters: [errcheck]
        text: 'fmt\.Fprint(f|ln)?'

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
