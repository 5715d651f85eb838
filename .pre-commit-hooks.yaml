- id: priorsweep-validate
  name: priorsweep validate
  description: Check specs and their data, without sweeping them.
  entry: priorsweep validate
  language: python
  args: [specs]
  pass_filenames: false
  always_run: true # data may lie anywhere, and a deleted file is in no list
