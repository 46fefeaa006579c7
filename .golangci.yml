version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usetesting
    - wastedassign
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
