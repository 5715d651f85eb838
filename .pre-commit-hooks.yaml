- id: priorsweep-validate
  name: priorsweep validate
  description: Check specs and their data, without sweeping them.
  entry: priorsweep validate
  language: python
  files: ^specs/[^/]+\.(toml|ya?ml)$
  require_serial: true
