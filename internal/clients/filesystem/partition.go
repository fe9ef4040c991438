package filesystem

// NullPartition is how Hive and Spark spell a null or empty value in the name of a partition's folder.
const NullPartition = "__HIVE_DEFAULT_PARTITION__"
