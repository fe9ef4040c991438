# A keyed actor in Python: plugins/spikes.py.
steps:
  - files: {path: readings.jsonl, format: json}
  - spikes: {of: level, by: gauge}
  - stdout
