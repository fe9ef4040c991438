# A keyed actor in Java 17 or later: plugins/Longest.java.
steps:
  - files: {path: rivers.csv, format: csv}
  - longest: {of: river, by: country}
  - stdout
